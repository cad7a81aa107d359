#include <gtest/gtest.h>

#include <algorithm>

#include "base/documents/csv.h"
#include "base/documents/toml.h"
#include "base/text.h"
#include "project.h"
#include "support/expectations.h"

namespace paceline::testing {
namespace {

constexpr const char* kMegatron = "docker_image_url = 'i', run_script = 'r'";

std::string step_line(int step, const std::string& milliseconds) {
  return " iteration " + std::to_string(step) +
         "/ 100 | consumed samples: 1 | elapsed time per iteration (ms): " + milliseconds +
         " | throughput per GPU (TFLOP/s/GPU): 500.0 | lm loss: 1.3E+01 |\n";
}

/// Results as CloudAI leaves them.
class TheirFolder : public CloudProject {
 public:
  TheirFolder() : CloudProject(slurm_system()) {}

  void put(const std::string& folder, const std::string& log, const std::string& state = "COMPLETED",
           const std::string& code = "0:0") const {
    write("the results/s/" + folder + "/stdout.txt", log);
    write("the results/s/" + folder + "/slurm-job.toml",
          "job_id = 1\nstate = '" + state + "'\nexit_code = '" + code + "'\n");
  }

  Ran report(const std::string& cases) const {
    Ran ran = run("generate-report", cases, {"--result-dir", root()});
    EXPECT_EQ(ran.status, 0) << ran.err;
    return ran;
  }

  double figure(const std::string& file, std::size_t row, const char* column) const {
    const CsvTable table = read_csv(root() / file);
    return parse_number(table.rows.at(row).cells.at(table.require_column(column))).value();
  }
};

void expect_step_four_wins(const CloudProject& project, const Ran& ran) {
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  const CsvTable trajectory = read_csv(project.root() / "m/0/trajectory.csv");
  ASSERT_EQ(trajectory.rows.size(), 6U);
  const auto reward = [](const CsvTable::Row& row) { return std::stod(row.cells[2]); };
  EXPECT_EQ(std::ranges::max_element(trajectory.rows, {}, reward)->cells[0], "4");
  EXPECT_EQ(trajectory.rows[1].cells[1], "{'tensor_model_parallel_size': 1, 'micro_batch_size': 4}");
  EXPECT_EQ(trajectory.rows[1].cells[3], "[-1.0]");
  EXPECT_TRUE(has_text(row_of(ran, "m step=2"), "FAILED  out-of-memory"));
  const Value best = read_toml(project.root() / "m/0/m.toml")["cmd_args"];
  EXPECT_EQ(best["tensor_model_parallel_size"], 2);
  EXPECT_EQ(best["micro_batch_size"], 4);
  EXPECT_EQ(read_json(project.root() / "result.json")["best"].text(), "m.step-4");
}

TEST(CloudaiFault, TheFastestPointWinsOnThroughputAndASweepOutlivesAFailure) {
  const CloudProject project;
  const Ran ran = project.run("run", megatron_sweep("agent_metrics = ['tflops-per-gpu']"));
  expect_step_four_wins(project, ran);
  EXPECT_TRUE(has_text(row_of(ran, "m step=4"),
                       "last 10 steps: 1000.9 ms, 499.6 TFLOP/s/GPU; steady state: 1001.0 ms"));
  EXPECT_EQ(project.command({"verify-configs", project.root() / "m/0/m.toml"}).status, 0);
  EXPECT_TRUE(has_text(project.read("s-dse-report.html"), "the best point is step 4"));
}

TEST(CloudaiFault, AFailedPointNeverWinsUnderNegative) {
  const CloudProject project;
  expect_step_four_wins(project, project.run("run", megatron_sweep("agent_reward_function = 'negative'")));
}

TEST(CloudaiSweep, OtherAgentsKeepToTheirBudget) {
  const CloudProject project;
  for (const std::string agent : {"random", "adaptive"}) {
    const Ran ran = project.run(
        "run", bash_case("a", "echo >>" + agent + "; echo performance: $N items_per_second",
                         "extra_env_vars.N = ['1', '2', '3', '4', '5', '6', '7', '8', '9']\nagent_steps = 4\n"
                         "agent_config.reruns = 0\nagent_metrics = ['items_per_second']\nagent = '" +
                             agent + "'"));
    ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
    EXPECT_EQ(read_file(project / agent).size(), 4U);
    EXPECT_TRUE(has_text(ran.out, "the best of 4 tried, out of 9, is step"));
    const CsvTable trajectory = read_csv(project.root() / "a/0/trajectory.csv");
    ASSERT_EQ(trajectory.rows.size(), 4U);
    const std::string highest = std::ranges::max(trajectory.rows, {}, &CsvTable::Row::cells).cells[0];
    EXPECT_EQ(read_toml(project.root() / "a/0/a.toml")["extra_env_vars"]["N"].text(), highest);
  }
}

TEST(CloudaiSweep, RerunsGiveTheEnginesScore) {
  const CloudProject project;
  const std::string cases =
      echo_sweep("'100', '101', '102'", "agent_config.reruns = 3",
                 "[ $X = 102 ] && X=$(echo 150 151 140 140 | cut -d' ' -f$PACELINE_TRIAL); ");
  const Ran ran = project.run("run", cases);
  const Value result = read_json(project.root() / "result.json");
  ASSERT_EQ(result["best"].text(), "a.step-3") << ran.out << ran.err;
  for (const Ran& each : {ran, project.run("generate-report", cases, {"--result-dir", project.root()})}) {
    EXPECT_TRUE(has_text(each.out, "with tokens_per_second 150 over 3 runs."));
    EXPECT_FALSE(has_text(each.out, "lucky"));
    EXPECT_TRUE(has_text(project.read("a/0/trajectory.csv"), "'102'},150.0,[150.0]"));
  }
}

TEST(CloudaiReports, TheBestConfigurationIsOneThatRan) {
  const CloudProject project;
  ASSERT_EQ(project.run("run", echo_sweep("'100', '200'", "extra_env_vars.Y = 'old'")).status, 0);
  const std::string best = project.read("a/0/a.toml");
  const Ran ran = project.run(
      "generate-report",
      bash_case(
          "a", "other",
          "agent_metrics = ['tokens_per_second']\nextra_env_vars = {X = '5', Y = 'new', Z = ['1', '2']}"),
      {"--result-dir", project.root()});
  EXPECT_TRUE(has_text(ran.out, "step 2, {'extra_env_vars.X': '200'}, with")) << ran.err;
  EXPECT_EQ(project.read("a/0/a.toml"), best);
}

TEST(CloudaiReports, APointThatWasCutShortNeedsTenStepsAndACancelledOneHasNoScore) {
  const TheirFolder folder;
  const auto steps = [](int count, const std::string& milliseconds) {
    std::string log;
    for (int step = 1; step <= count; ++step) log += step_line(step, milliseconds);
    return log;
  };
  folder.put("a/0/1", steps(30, "900.0"));
  folder.put("a/0/2", steps(30, "100.0"), "CANCELLED by 1000", "0:15");
  folder.put("a/0/3", steps(2, "100.0"), "TIMEOUT", "0:0");
  folder.write("the results/s/a/0/4/stdout.txt", steps(2, "100.0"));
  folder.write("the results/s/a/0/5/stdout.txt", steps(30, "100.0"));
  folder.write("the results/s/a/0/5/stderr.txt",
               "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***\n");
  folder.put("a/0/6", steps(30, "800.0"), "TIMEOUT", "0:15");
  const std::string sweep =
      inline_case("a", "MegatronRun", std::string(kMegatron) + ", mbs = [1, 2, 3, 4, 5, 6]");
  const Ran ran = folder.report(sweep);
  for (const auto& [step, status] :
       {std::pair{"2", "CANCELLED  "}, {"3", "FAILED  "}, {"4", "UNKNOWN  "}, {"5", "CANCELLED  "}})
    EXPECT_TRUE(has_text(row_of(ran, std::string("a step=") + step), status));
  EXPECT_TRUE(
      has_text(ran.out, "step 6, {'mbs': 6}, with iteration-time 800. It was stopped at its time limit."));
  EXPECT_EQ(folder.figure("a/0/4/megatron_run_report.csv", 0, "avg"), 100);

  folder.write("the results/s/a/0/4/stdout.txt", steps(30, "700.0"));
  folder.write("the results/s/a/0/4/test-run.toml",
               "test_definition = {test_template_name = 'MegatronRun', cmd_args.mbs = 4, "
               "extra_env_vars.HF_TOKEN = 'hf_abcdefghij'}");
  EXPECT_TRUE(
      has_text(folder.report(sweep).out, "700. It was perhaps cut short, since it has no slurm-job.toml."));
  EXPECT_EQ(read_toml(folder.root() / "a/0/a.toml")["extra_env_vars"]["HF_TOKEN"].text(), "$HF_TOKEN");
}

TEST(CloudaiReports, MegatronsAreTheLastTenSteps) {
  const TheirFolder folder;
  std::string log = "    load-checkpoint ....: (5.00, 6.50)\n\xff\n";
  for (int step = 1; step <= 25; ++step)
    log += step_line(step, std::to_string(step <= 15 ? 1200 : 1000 + step % 2 * 10) + ".0");
  folder.put("a/0", log + "    save-checkpoint ....: (1000.10, 1002.20)\nsave-checkpoint: 7.25\n", "TIMEOUT",
             "0:15");
  const Ran ran = folder.report(inline_case("a", "MegatronRun", kMegatron));
  EXPECT_TRUE(has_text(row_of(ran, "a"), "PASSED"));
  EXPECT_EQ(folder.read("a/0/megatron_run_report.csv"),
            "metric_type,avg,median,min,max,std\r\niteration_time_ms,1005.0,1005.0,1000.0,1010.0,5.0\r\n"
            "tflops_per_gpu,500.0,500.0,500.0,500.0,0.0\r\n");
  EXPECT_EQ(folder.read("a/0/report.csv"),
            "checkpoint_type,min,max\nsave,1000.1,1002.2\nsave,7.25,7.25\nload,5.0,6.5\n");
}

TEST(CloudaiReports, MegatronsAreNotMisledByUntidyLogs) {
  const TheirFolder folder;
  std::string repeated;
  std::string seconds;
  std::string brief = step_line(1, "30000.0");
  for (int step = 1; step <= 30; ++step) {
    for (int rank = 0; rank < 8; ++rank)
      repeated +=
          "[default" + std::to_string(rank) + "]:" + step_line(step, step > 25 ? "1,100.0" : "9.0E+02");
    seconds += " iteration " + std::to_string(step) +
               "/ 100 | consumed samples: 1 | elapsed time per iteration (s): 1.00 | lm loss: 1.3E+01 | "
               "TFLOPs: 8.04 |\n";
    if (step > 1 && step <= 5) brief += step_line(step, "1000.0");
  }
  folder.put("a/0", repeated);
  folder.put("a/1", seconds);
  folder.put("a/2", brief + " iteration 6/ 100 | consumed samples: 1 | elapsed time per iteration (ms): 1");
  folder.put("a/3", brief +
                        " iteration 6/ 100 | consumed samples: 1 | elapsed time per iteration (ms): 1000.0 | "
                        "lm loss: nan |\n");
  folder.put("a/4", brief, "FAILED", "1:0");
  folder.put("a/5", "nothing\n");
  const Ran ran = folder.report(inline_case("a", "MegatronRun", kMegatron, "iterations = 6"));
  for (const std::string run : {"0", "1", "2"})
    EXPECT_EQ(folder.figure("a/" + run + "/megatron_run_report.csv", 0, "avg"), 1000) << run;
  EXPECT_EQ(folder.figure("a/1/megatron_run_report.csv", 1, "avg"), 8.04);
  for (const std::string run : {"3", "4", "5"}) EXPECT_TRUE(has_text(row_of(ran, "a iter=" + run), "FAILED"));
}

TEST(CloudaiReports, ASweepsPointsAreWhatItsFoldersSay) {
  const TheirFolder folder;
  folder.put("a/0/1", step_line(1, "900.0"));
  folder.write("the results/s/a/0/1/test-run.toml", "test_definition.cmd_args.mbs = 4");
  folder.put("a/0/2", step_line(1, "5.0"), "OUT_OF_MEMORY", "0:125");
  folder.write("the results/s/a/0/trajectory.csv", "theirs");
  folder.report(inline_case("a", "MegatronRun", std::string(kMegatron) + ", mbs = [1, 2, 4]"));
  EXPECT_EQ(folder.read("a/0/trajectory.csv"),
            "step,action,reward,observation\r\n1,{'mbs': 4},0.0011111111111111111,[900.0]\r\n2,{'mbs': "
            "2},-1.0,[-1.0]\r\n");
  EXPECT_EQ(folder.read("a/0/trajectory.csv.orig"), "theirs");
}

TEST(CloudaiReports, OfTheOtherWorkloads) {
  const TheirFolder folder;
  const std::string nccl =
      "#  Rank  0 Group  0 Pid 1 on a device  0 [0000:1b:00] AMD Instinct MI300X\n"
      "#  Rank  1 Group  0 Pid 2 on a device  1 [0000:2b:00] AMD Instinct MI300X\n"
      "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n"
      "  2048  512  float  sum  -1  20.126  0.10  0.15  0  10.00  0.20  0.30  0\n# Avg bus bandwidth : "
      "0.2\n# Out of bounds values : ";
  folder.put("nccl/0", nccl + "0 OK\n");
  folder.put("nccl/1", nccl + "3 FAILED\n");
  folder.put("osu/0",
             "# OSU MPI Multiple Bandwidth / Message Rate Test v7.0\n# Size  MB/s  Messages/s\n1  2.50  "
             "2500000.00\n");
  folder.put(
      "ucc/0/1",
      "warning\n  1  4  9.50  9.00  10.00  0.01  0.01  0.01\n  2  8  1.00  1.00  1.00  0.01  0.01  0.01\n");
  folder.put("bridge/0", "");
  folder.write("the results/s/bridge/0/cloudai_megatron_bridge_launcher.log",
               "Step Time : 2.50s GPU utilization: 400.0MODEL_TFLOP/s/GPU\n");
  folder.put("sglang/0/1", "");
  folder.write(
      "the results/s/sglang/0/1/sglang-bench.jsonl",
      R"({"request_rate": Infinity, "max_concurrency": 4, "completed": 30, "request_throughput": 2.0, "output_throughput": 256.0})");
  const std::string image = "docker_image_url = 'i'";
  const Ran ran = folder.report(
      inline_case("nccl", "NcclTest", image, "iterations = 2") +
      inline_case("ucc", "UCCTest", image + ", e = ['8M']") +
      inline_case("osu", "OSUBench", image + ", benchmarks_dir = '/o', benchmark = 'osu_mbw_mr'") +
      inline_case("bridge", "MegatronBridge", "model_family_name = 'f', model_recipe_name = 'r'",
                  "git_repos = [{url = 'Megatron-Bridge', commit = 'c'}]") +
      inline_case("sglang", "sglang", image + ", decode.tp = [1]",
                  "agent_metrics = ['default', 'tps-per-user']"));
  EXPECT_TRUE(
      has_text(folder.read("nccl/0/cloudai_nccl_test_csv_report.csv"),
               "#Wrong In-place,GPU Type,Devices per Node,Ranks,Size Human-readable\n"
               "2048,512,float,sum,-1,20.13,0.1,0.15,0,10.0,0.2,0.3,0,AMD Instinct MI300X,2,2,2.0KB\n"));
  EXPECT_TRUE(has_text(row_of(ran, "nccl iter=0"), "PASSED"));
  EXPECT_TRUE(has_text(row_of(ran, "nccl iter=1"), "FAILED"));
  EXPECT_TRUE(has_text(folder.read("nccl_comparison.html"), "subtest_name=all_reduce_perf_mpi"));
  EXPECT_EQ(folder.read("osu/0/osu_bench.csv"), "size,mb_sec,messages_sec\n1,2.5,2500000.0\n");
  EXPECT_TRUE(has_text(folder.read("ucc/0/trajectory.csv"), ",[9.5]"));
  EXPECT_TRUE(has_text(folder.read("bridge/0/report.txt"), "Step Time (s)\n  avg: 2.5\n"));
  EXPECT_TRUE(has_text(folder.read("sglang/0/trajectory.csv"), ",256.0,\"[256.0, 64.0]\""));
}

TEST(CloudaiReports, OfRealFio) {
  const CloudProject project;
  const Ran ran = project.run(
      "run", inline_case("a", "Fio",
                         "args = {name = 'a b', ioengine = 'null', rw = 'rw', size = '1m', thread = true}"));
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  const CsvTable table = read_csv(project.root() / "a/0/fio_summary.csv");
  ASSERT_EQ(table.rows.size(), 2U);
  const auto number = [&](const char* column) {
    return parse_number(table.rows[1].cells[table.require_column(column)]).value();
  };
  EXPECT_EQ(table.rows[1].cells[0], "write");
  EXPECT_NEAR(number("iops") * 4096 / kMebibyte / number("bw_mib"), 1, 0.05);
  EXPECT_GT(number("latency_usec"), 0);
}

}  // namespace
}  // namespace paceline::testing
