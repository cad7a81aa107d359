#include <gtest/gtest.h>

#include "samples.h"

namespace paceline::logs {
namespace {

using Metrics = std::map<std::string, double>;

Value all_of(std::string_view text) { return json_of(read_text(text))["all"]; }
bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

std::string prefixed(std::string_view prefix, const std::string& line) { return std::string(prefix) + line; }

TEST(Formats, EachIsDetectedAndRead) {
  const std::vector<std::pair<std::string, Metrics>> expected = {
      {"megatron",
       {{"step_time_ms", 1000},
        {"tflops_per_gpu", 400},
        {"samples_per_s", 64},
        {"loss", 2.5},
        {"checkpoint_save_s", 1.5}}},
      {"nemo", {{"step_time_ms", 1500}, {"loss", 3.25}}},
      {"torchtitan",
       {{"tokens_per_s_per_gpu", 37515},
        {"tflops_per_gpu", 1029.73},
        {"mfu_percent", 25.36},
        {"memory_gib", 17.35},
        {"memory_percent", 9.04},
        {"loss", 11.5}}},
      {"nccl-tests",
       {{"peak_busbw_gbps", 234.88},
        {"peak_in_place_busbw_gbps", 237.85},
        {"peak_algbw_gbps", 134.22},
        {"avg_busbw_gbps", 136.72},
        {"min_latency_us", 50}}},
      {"osu", {{"min_latency_us", 4.25}}},
      {"serving",
       {{"successful_requests", 80},
        {"output_tokens_per_s", 848.25},
        {"peak_output_tokens_per_s", 1152},
        {"total_tokens_per_s", 1674.5},
        {"ttft_ms_mean", 219.75},
        {"e2e_ms_p99.9", 900.5}}},
      {"mllog", {{"time_to_train_s", 60.5}, {"last_eval_accuracy", 0.75}}},
      {"performance", {{"samples_per_second", 1255.4}}},
      {"failure", {}}};
  const std::vector<std::string> logs = sample_logs();
  ASSERT_EQ(logs.size(), expected.size());
  for (std::size_t i = 0; i < logs.size(); ++i) {
    const LogReport report = read_text(logs[i]);
    EXPECT_EQ(report.format, expected[i].first);
    EXPECT_EQ(report.metrics, expected[i].second);
    for (const auto& [name, value] : report.metrics) {
      if (name != "last_eval_accuracy") {
        EXPECT_NE(direction_of(name), Direction::kUnknown) << name;
      }
    }
  }
}

TEST(Formats, AnUnknownOneYieldsNoFigures) {
  for (const char* text : {"", "hello\n12 34.5\n", "elapsed time per iteration: 10250.4\n"}) {
    const Value json = json_of(read_text(text));
    EXPECT_EQ(json["format"].text(), "unknown");
    EXPECT_EQ(json["cause"].text(), "none");
    EXPECT_EQ(json["all"], Value::map());
    EXPECT_EQ(json["steady"], Value::map());
  }
}

TEST(Megatron, ReadsFieldsByNameInAnyOrderAndSpelling) {
  const Value all = all_of(
      " iteration 1/9 | lm-loss: 4.0 | TFLOPs: 10 | elapsed time per iteration (s): 1.0E+00 | loss scale: 8 "
      "|\n"
      " iteration 2/9 | elapsed time per iteration (ms): 1,255.4/9.0 | load_balancing_loss: 7 | lm loss: 3.0 "
      "|\n"
      " iteration=  3/ 9 | elapsed_time_per_iteration_ms=1.0E+03 | lm loss=2.0 | TFLOPs=30 |\n"
      " validation loss at iteration 3 | lm loss value: 9.0 | lm loss PPL: 99 |\n");
  EXPECT_EQ(all["steps"].integer(), 3);
  EXPECT_EQ(all["step_time_ms_min"].number(), 1000);
  EXPECT_EQ(all["step_time_ms_max"].number(), 1255.4);
  EXPECT_EQ(all["tflops_per_gpu_median"].number(), 20);
  EXPECT_EQ(all["loss_max"].number(), 4);
  EXPECT_EQ(all["last_loss"].number(), 2);
}

TEST(Megatron, GivesStepTimeWithoutThroughput) {
  EXPECT_EQ(read_text(" iteration 1/9 | elapsed time per iteration (ms): 500.0 |\n").metrics,
            (Metrics{{"step_time_ms", 500}}));
}

TEST(Megatron, WorksOutTokensASecondFromItsArguments) {
  const std::string start =
      "using world size: 8, data-parallel size: 8\n  decoder_seq_length ..... 7\n  seq_length ...... 4096\n";
  EXPECT_EQ(read_text(start + megatron_log({2000})).metrics.at("tokens_per_s_per_gpu"), 64 * 4096 / 2 / 8);
}

TEST(Megatron, ALastLineCutAnywhereGivesNoWrongNumber) {
  const std::string line = megatron_line(3, 500);
  const std::size_t whole = line.find("E+00 ") + 5;
  for (std::size_t size = 0; size < line.size(); ++size) {
    const LogReport report = read_text(megatron_log({500, 500}) + line.substr(0, size));
    const Value all = json_of(report)["all"];
    EXPECT_EQ(all["steps"].integer(), size < whole ? 2 : 3) << size;
    EXPECT_EQ(all["step_time_ms_min"].number(), 500);
    EXPECT_EQ(all["tflops_per_gpu_min"].number(), 800);
    EXPECT_EQ(all["last_loss"].number(), 2.5);
    EXPECT_EQ(remark_of(report, "loss-vanished"), "");
  }
}

TEST(Megatron, TwoRecordsOnALineAreTwoUnlessOneIsBrokenOff) {
  std::string first = megatron_line(1, 100);
  first.pop_back();
  EXPECT_EQ(all_of(first + megatron_line(2, 300))["step_time_ms_mean"].number(), 200);
  const std::string broken = " iteration 1/9 | elapsed time per iteration (ms): 10";
  EXPECT_EQ(all_of(broken + megatron_line(2, 300))["step_time_ms_mean"].number(), 300);
  EXPECT_EQ(all_of(broken + "node7: hello\n" + megatron_line(2, 300))["step_time_ms_mean"].number(), 300);
}

TEST(Megatron, ReadsMemoryAndCheckpoints) {
  const std::string log =
      " iteration 1/9 | elapsed time per iteration (ms): 5.0 | hip mem usage/free/total/usage_ratio: "
      "48.00GB/144.00GB/192.00GB/25.00% \n"
      "[Rank 0] (after 1 iterations) memory (MB) | allocated: 1.0 | max allocated: 2048.0 | reserved: 1.0 | "
      "max reserved: 3072.0\n"
      "time (ms) | save-checkpoint: 2500.00\n    load-checkpoint ....: (10.00, 4000.00)\n";
  Metrics expected = {{"step_time_ms", 5},       {"memory_gib", 48},       {"memory_percent", 25},
                      {"peak_allocated_gib", 2}, {"peak_reserved_gib", 3}, {"checkpoint_save_s", 2.5}};
  EXPECT_EQ(read_text(log).metrics, expected);
  expected["checkpoint_load_s"] = 4;
  EXPECT_EQ(read_text("  successfully loaded checkpoint from /c\n" + log).metrics, expected);
  EXPECT_EQ(
      read_text(
          "Finished saving the checkpoint (or staging if async is enabled)in 1.25 seconds.\n"
          "Global Checkpoint Load : Rank : 0 : Start time : 17.5s : Time spent in load_checkpoint: 5.5s\n")
          .metrics,
      (Metrics{{"checkpoint_save_s", 1.25}, {"checkpoint_load_s", 5.5}}));
}

TEST(SteadyState, DropsWarmupAndSaysSo) {
  const std::string log = megatron_log({30'000, 1000, 1000, 1000, 1000});
  const LogReport report = read_text(log);
  EXPECT_EQ(json_of(report)["steady"]["step_time_ms_mean"].number(), 1000);
  EXPECT_EQ(json_of(report)["all"]["step_time_ms_mean"].number(), 6800);
  EXPECT_EQ(report.step_times_ms, std::vector<double>(4, 1000));
  EXPECT_EQ(remark_of(report, "warmup"), "Dropped step 1 as warm-up.");

  EXPECT_EQ(read_text(log, options_from("warmup: 0")).step_times_ms.size(), 5U);
  EXPECT_EQ(remark_of(read_text(log, options_from("warmup: 3")), "warmup"),
            "Dropped steps 1 to 3 as warm-up, as asked.");
  EXPECT_FALSE(read_text(log, options_from("warmup: 9")).metrics.contains("step_time_ms"));
}

TEST(SteadyState, CountsAStepOnceHoweverRanksInterleave) {
  std::string in_turn, in_blocks, drifting;
  for (int i = 0; i < 24; ++i) {
    in_turn += megatron_line(i / 2 + 1, 100 + i % 2);
    in_blocks += prefixed(i < 12 ? "[rank0]:" : "[rank1]:", megatron_line(i % 12 + 1, 100));
  }
  for (const int step : {1, 1, 2, 3, 2, 3, 4, 5, 6, 4, 5, 6, 7, 8, 9, 10, 11, 12, 7, 8, 9, 10, 11, 12})
    drifting += megatron_line(step, 100);
  const std::string one_rank = megatron_log(std::vector<double>(12, 100));
  for (const LogReport& report : {read_text(in_turn), read_text(in_blocks), read_text(drifting),
                                  read_texts({{one_rank, 0}, {one_rank, 1}})}) {
    const Value json = json_of(report);
    EXPECT_EQ(json["all"]["steps"].integer(), 24);
    EXPECT_EQ(json["all"]["step_time_ms_count"].integer(), 24);
    EXPECT_EQ(json["all"]["steps_distinct"].integer(), 12);
    EXPECT_EQ(json["all"]["runs"].integer(), 1);
    EXPECT_EQ(json["steady"]["steps"].integer(), 12);
  }
}

TEST(SteadyState, DoesNotPoolRestarts) {
  const LogReport report =
      read_text(megatron_log({900, 100, 100, 100, 100}) + megatron_log({900, 200, 200}, 3));
  EXPECT_EQ(report.step_times_ms, std::vector<double>(4, 100));
  ASSERT_EQ(report.parts.size(), 2U);
  EXPECT_EQ(report.parts[1]["step_time_ms_median"].number(), 200);
  EXPECT_TRUE(has(remark_of(report, "restart"), "run 1, steps 1 to 5"));
}

TEST(SteadyState, SplitsAResumedRunThatGoesOnCounting) {
  const LogReport report =
      read_text(megatron_log({900, 100, 100}) + "[before the start of training step] datetime: x\n" +
                megatron_log({900, 200, 200, 200}, 4));
  EXPECT_EQ(report.step_times_ms, std::vector<double>(3, 200));
  EXPECT_EQ(remark_of(report, "stall"), "");
}

TEST(SteadyState, PointsOutStallsAndSlowdownsInALongRun) {
  std::vector<double> times(5000, 100);
  EXPECT_TRUE(read_text(megatron_log(times)).remarks.empty());
  times[2499] = 900;
  std::fill(times.begin() + 4000, times.end(), 130);
  const LogReport report = read_text(megatron_log(times));
  EXPECT_TRUE(has(remark_of(report, "stall"), "1 step stalled; the worst, step 2500, took 9.0 times"));
  EXPECT_TRUE(has(remark_of(report, "slowdown"), "From step 4001 to the end, steps take 30% longer"));
  EXPECT_EQ(report.step_times_ms, times);
}

TEST(SteadyState, ThinsOnlyTheSeriesOfAVeryLongRun) {
  std::string log;
  for (int step = 1; step <= 70'000; ++step)
    log += " iteration " + std::to_string(step) +
           "/9|elapsed time per iteration (ms):" + std::to_string(step) + "|\n";
  const LogReport report = read_text(log);
  ASSERT_EQ(report.step_times_ms.size(), 8750U);
  EXPECT_EQ(report.step_times_ms.back(), 69'993);
  EXPECT_EQ(json_of(report)["steady"]["step_time_ms_mean"].number(), 35'000.5);
  EXPECT_NEAR(report.metrics.at("step_time_ms"), 35'000.5, 35'000 * 0.001);
}

TEST(Loss, NanIsACauseWhileTheCounterStaysZero) {
  for (const char* spelling : {"nan", "NAN", "-nan", "INF"}) {
    const LogReport report = read_text(megatron_line(1, 100) + megatron_line(2, 100, spelling));
    EXPECT_EQ(report.failure.cause, Cause::kNan) << spelling;
    EXPECT_EQ(report.failure.line, 2);
    EXPECT_FALSE(report.metrics.contains("loss"));
    EXPECT_TRUE(json_of(report)["all"]["last_loss"].is_null());
  }
  EXPECT_EQ(read_text("step: 2  loss:     nan  memory: 1.0GiB(1%)  tps: 5  mfu: 1%\n").failure.cause,
            Cause::kNan);
  EXPECT_EQ(read_text("DLLL {\"step\": 3, \"data\": {\"reduced_train_loss\": NaN}}\n").failure.cause,
            Cause::kNan);
}

TEST(Loss, TheNanCounterIsACauseOnlyWithoutRecovery) {
  const std::string counted =
      " iteration 2/9 | elapsed time per iteration (ms): 100.0 | number of skipped iterations: 1 | number of "
      "nan iterations: 1 |\n";
  EXPECT_EQ(read_text(megatron_line(1, 100) + counted).failure.cause, Cause::kNan);
  EXPECT_EQ(read_text(counted + megatron_line(3, 100)).failure.cause, Cause::kNone);
}

TEST(Loss, ItsDisappearanceIsPointedOut) {
  EXPECT_TRUE(has(remark_of(read_text(megatron_line(1, 100) + megatron_line(2, 100, "")), "loss-vanished"),
                  "first at step 2"));
  EXPECT_EQ(remark_of(read_text(megatron_line(1, 100, "") + megatron_line(2, 100)), "loss-vanished"), "");
}

TEST(Nemo, PrefersTheLoggerToTheProgressBar) {
  const std::string bar =
      "\rEpoch 0: 1/9 [reduced_train_loss=12.30, global_step=0.000, train_step_timing in s=2.050]";
  EXPECT_EQ(all_of(bar + bar + "\n")["steps"].integer(), 1);
  EXPECT_EQ(all_of(bar + "\n")["step_time_ms_median"].number(), 2050);
  const Value all =
      all_of(bar + bar +
             "DLL 2025-06-23 18:02:37.9 - 0 reduced_train_loss : 12.34  train_step_timing in s : 2.0485\n"
             "train_step_timing in s: [20.49, 11.28]\n");
  EXPECT_EQ(all["steps"].integer(), 1);
  EXPECT_EQ(all["step_time_ms_median"].number(), 2048.5);
}

TEST(TorchTitan, IgnoresValidationAndStagesWithoutALoss) {
  const Value all = all_of(
      "step: 1  loss: -1.0000  memory: 1.0GiB(1%)  tps: 50\nstep: 1  loss: 7.5  memory: 1.0GiB(1%)  tps: 50\n"
      "validate step: 1  loss: 9.0  memory: 1.0GiB(1%)  tps: 900\n");
  EXPECT_EQ(all["loss_min"].number(), 7.5);
  EXPECT_EQ(all["tokens_per_s_per_gpu_max"].number(), 50);
}

TEST(NcclTests, ReadsAddedColumnsWhereverTheyAre) {
  for (const char* table :
       {"# size count type redop root time algbw busbw #wrong time algbw busbw #wrong algo proto nchannels\n"
        "8 2 float sum -1 5.0 1.00 2.00 0 5.0 1.00 3.00 0 RING LL 16\n",
        "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong timestamp\n"
        "8 2 float sum -1 5.0 1.00 2.00 0 5.0 1.00 3.00 0 2026-01-02 10:00:00\n",
        "# size count type redop root iters time algbw busbw #wrong p99 time algbw busbw #wrong p99\n"
        "8 2 float sum -1 20 5.0 1.00 2.00 0 77.7 5.0 1.00 3.00 0 88.8\n",
        "# size count type redop root cputime algbw busbw #wrong cputime algbw busbw #wrong\n"
        "8 2 float sum -1 1.8e+07 1.00 2.00 0 5.0 1.00 3.00 N/A\n",
        "# size count type redop time algbw busbw error time algbw busbw error\n"
        "8 2 float 5.0 1.00 2.00 2e-07 5.0 1.00 3.00 1e+00\n"}) {
    const Value json = json_of(read_text(table));
    EXPECT_EQ(json["all"]["rows"].integer(), 1) << table;
    EXPECT_EQ(json["all"]["peak_busbw_gbps"].number(), 2);
    EXPECT_EQ(json["all"]["peak_in_place_busbw_gbps"].number(), 3);
    EXPECT_EQ(json["all"]["wrong"], Value(0.0));
    EXPECT_EQ(json["cause"].text(), "none");
  }
}

TEST(NcclTests, SurvivesGarbledRowsAndMessagesInsideRows) {
  const LogReport report = read_text(std::string(kNcclHeader) +
                                     "node1:7:7 [0] NCCL INFO Channel 00 : 0 1 via P2P\n"
                                     "16 4 float sum -1 5.0 1.00 9#9.00 0 5.0 1.00 2.00 0\n"
                                     "16 4 float sum -1 5.0 999.00 0 5.0 1.00 2.00 0\n"
                                     "32 8 float sum -1node1:7:9 [0] NCCL INFO Connected all rings\n"
                                     "node1:7:9 [0] NCCL INFO 16 16 coll channels\n"
                                     "   5.0 1.00 300.00 07f3a:7:9 [0] NCCL INFO again\n"
                                     "   5.0 1.00 2.00 0\n" +
                                     std::string(kNcclRows));
  const Value all = json_of(report)["all"];
  EXPECT_EQ(all["rows"].integer(), 3);
  EXPECT_EQ(all["peak_busbw_gbps"].number(), 300);
  EXPECT_EQ(report.failure.cause, Cause::kNone);
  EXPECT_EQ(remark_of(report, "garbled"), "Line 4 of log is garbled and was not counted. (1 more like it.)");
}

TEST(NcclTests, WrongValuesFailTheFastestTable) {
  const LogReport report = read_text(std::string(kNcclHeader) +
                                     "8 2 float sum -1 5.0 1.00 900.00 0 5.0 1.00 2.00 1.2e+07\n"
                                     "# Out of bounds values : 0 OK\n");
  EXPECT_EQ(report.failure.cause, Cause::kWrongResults);
  EXPECT_EQ(report.all.totals["wrong"].number(), 1.2e7);
  EXPECT_TRUE(
      all_of(std::string(kNcclHeader) + "8 2 float sum -1 5.0 1.00 9.00 N/A 5.0 1.00 2.00 N/A\n")["wrong"]
          .is_null());
}

TEST(NcclTests, ReadsRowsWithoutAHeaderOnlyWhenTheyAddUp) {
  EXPECT_EQ(all_of(kNcclRows)["rows"].integer(), 2);
  EXPECT_EQ(read_text("1 2 float sum 3 4 5 6 7 8 9 10 11\n").format, "unknown");
}

TEST(Osu, ReadsEachKindOfTable) {
  EXPECT_EQ(read_text("# OSU MPI-CUDA Bandwidth Test v7.1\n# Size  Bandwidth (MB/s)\n# Datatype: "
                      "MPI_CHAR.\n1  2.50\n2  24000.25\n4  99999.")
                .metrics,
            (Metrics{{"peak_bandwidth_mbps", 24000.25}}));
  EXPECT_EQ(
      read_text("# OSU MPI Multiple Bandwidth / Message Rate Test v7.5\n# [ pairs: 4 ] [ window size: 64 ]\n"
                "# Size  MB/s  Messages/s\n1  8.25  8250000.50\n2  12.50  6250000.00\n")
          .metrics,
      (Metrics{{"peak_bandwidth_mbps", 12.5}, {"peak_messages_per_s", 8250000.5}}));
  EXPECT_EQ(read_text("# OSU MPI Barrier Latency Test v5.9\n# Avg Latency(us)\n   1.75\n0.01\n").metrics,
            (Metrics{{"min_latency_us", 1.75}}));
  EXPECT_EQ(
      read_text(
          "# OSU MPI Latency Test v7.0\n# Size  Latency (us)  Validation\n1  2.00  Pass\n2  2.00  Fail\n")
          .failure.cause,
      Cause::kWrongResults);
}

TEST(Serving, NoSuccessfulRequestIsAFailureWithoutZeros) {
  const LogReport report =
      read_text("== Serving Benchmark Result ==\nSuccessful requests: 0\nMean TTFT (ms): 0.00\n");
  EXPECT_EQ(report.failure.cause, Cause::kUnknown);
  EXPECT_EQ(report.metrics, (Metrics{{"successful_requests", 0}}));
}

TEST(Mllog, AnAbortedRunHasNoScore) {
  const LogReport report = read_text(
      ":::MLLOG {\"time_ms\": 0, \"key\": \"run_start\"}:::MLLOG {\"key\": \"run_stop\", \"time_ms\": 9000, "
      "\"metadata\": {\"status\": \"aborted\"}}\n:::MLLOG {\"key\": \"eval_accuracy\", \"value\": 0.7");
  EXPECT_EQ(report.all.totals, Value::map({{"events", 2}, {"status", "aborted"}, {"time_to_train_s", 9.0}}));
  EXPECT_TRUE(report.metrics.empty());
}

TEST(Performance, TakesEachFilesLastValueAndTheMedianOfFiles) {
  const LogReport report = read_texts({{"performance: 1 qps\nperformance: 10 qps\n"},
                                       {"performance: 20 qps"},
                                       {"performance: 90 qpsperformance: 1e3 tokens/s\n"}});
  EXPECT_EQ(report.metrics, (Metrics{{"qps", 20}, {"tokens/s", 1000}}));
}

TEST(Performance, ASeriesAlsoGivesItsSteadyFigure) {
  const auto metrics = [](const std::string& name, const std::vector<std::pair<int, int>>& stretches,
                          const ReadOptions& options = {}) {
    std::string log;
    for (const auto& [steps, value] : stretches) {
      for (int step = 0; step < steps; ++step)
        log += "performance: " + std::to_string(value) + " " + name + "\n";
    }
    return read_text(log, options).metrics;
  };
  EXPECT_EQ(metrics("step_time_ms", {{99, 150}, {1, 100}}),
            (Metrics{{"step_time_ms", 100}, {"step_time_ms_steady", 150}}));
  EXPECT_EQ(metrics("x_ms", {{60, 150}, {40, 100}}).at("x_ms_steady"), 150) << "most of a run is no warm-up";
  EXPECT_EQ(metrics("qps", {{1, 1}, {1, 5}, {2, 90}}).at("qps_steady"), 90);
  EXPECT_EQ(metrics("x", {{5000, 1}, {3000, 2}}).at("x_steady"), 1);
  EXPECT_EQ(metrics("x", {{5000, 1}, {3000, 2}}, options_from("warmup: 4000")).at("x_steady"), 2);
  EXPECT_EQ(metrics("val_loss", {{9, 5}, {1, 2}}), (Metrics{{"val_loss", 2}}));
  EXPECT_EQ(direction_of("ttft_ms_p99_steady"), Direction::kLowerIsBetter);
  EXPECT_EQ(unit_of("tokens/s_steady"), "tokens/s");
}

TEST(Performance, RefusesWhatIsNotOneWholeNumberAndName) {
  for (const char* text : {"performance: 12,5 qps\n", "performance: nan qps\n", "gpu_performance: 3 qps\n",
                           "performance: 12\n", "performance: good\n"}) {
    EXPECT_TRUE(read_text(text).metrics.empty()) << text;
  }
  EXPECT_EQ(read_text("performance: 1 tokens\nperformance: 2 tok").metrics, (Metrics{{"tokens", 1}}));
}

TEST(CustomPatterns, GiveStepsAndOtherMetrics) {
  const ReadOptions options = options_from(R"(
metrics:
  step_time_ms: {pattern: 'it (?P<step>\d+) took (\S+) s', scale: 1000}
  rate: 'r=([\d.]+)'
  errors: {pattern: 'bad batches: (\d+)', reduce: sum}
  absent: 'never (\d+)')");
  const LogReport report = read_text(
      "it 1 took 30 s r=1,000.5 r=1.0E+03\nit 2 took 1 s\nit 2 took 1 s\nit 3 took 1 s r=2000\n"
      "bad batches: 2\n\xFF bad batches: 3\nbad batches: 1",
      options);
  EXPECT_EQ(report.format, "custom");
  EXPECT_EQ(report.metrics, (Metrics{{"step_time_ms", 1000}, {"rate", 1000.5}, {"errors", 5}}));
  EXPECT_EQ(report.step_times_ms.size(), 2U);
  EXPECT_EQ(remark_of(report, "unmatched"), "No line gave a number for absent.");
}

TEST(Ucc, RowsNeedTheirHeadingAndMayLackBandwidths) {
  const std::string heading =
      "Collective:             Gather\nMemory type:            cuda\n\n"
      "       Count        Size                Time, us                           Bandwidth, GB/s\n"
      "                                 avg         min         max         avg         max         min\n";
  const std::string rows =
      "0:        16384       65536        9.50        8.80       10.84       20.62       22.33       18.15\n"
      "[1700000000.1] [n1:7:0] UCC  WARN 1 2 3\n"
      "0:        32768      131072       14.96       14.38       16.42         N/A         N/A       23.95\n"
      "0:        65536      262144        1.60        1.50       27.57       30.72       31.77       28.5";
  const LogReport report = read_text(heading + rows);
  EXPECT_EQ(report.format, "ucc");
  EXPECT_EQ(report.metrics, (Metrics{{"min_latency_us", 9.5}, {"peak_bandwidth_gbps", 23.95}}));
  EXPECT_EQ(report.parts.at(0)["name"], "Gather");
  EXPECT_EQ(report.remarks.at(0).kind, "cut");
  EXPECT_EQ(read_text(rows).format, "unknown");
  EXPECT_EQ(read_text("Count Size Time, us\navg min max\nN/A N/A 3.25 3.00 4.00\n").metrics,
            (Metrics{{"min_latency_us", 3.25}}));
}

TEST(Fio, ASummaryThatIsNotReadLendsNoLatency) {
  const std::string written =
      "  write: IOPS=6526, BW=25.5MiB/s (26.7MB/s)(496KiB/19msec); 0 zone resets\n"
      "     lat (usec): min=3, max=25, avg= 6.00, stdev= 3.61\n";
  const std::string latency = "     lat (usec): min=3, max=7858, avg=69.73, stdev=492.92\n";
  const LogReport mixed = read_text(written + "  mixed: IOPS=0, BW=0 (0)(0B/19msec)\n" + latency);
  EXPECT_EQ(mixed.metrics.at("write_latency_us"), 6);
  EXPECT_TRUE(mixed.remarks.empty());
  const LogReport garbled = read_text(written + "  read: IOPS=69[rank1] starting\n" + latency);
  EXPECT_EQ(garbled.metrics, mixed.metrics);
  EXPECT_EQ(garbled.remarks.at(0).kind, "garbled");
}

TEST(Fio, JobsOfAGroupAddUpAndGroupsDoNot) {
  const auto job = [](const std::string& group, const std::string& summary, const std::string& latency) {
    return "a: (groupid=" + group + ", jobs=1): err= 0: pid=1\n  " + summary +
           "\n    slat (usec): min=1, max=9, avg= 7.00, stdev= 1.00\n    clat (usec): min=1, max=9, avg= "
           "5.00, stdev= 1.00\n     lat " +
           latency + ", stdev= 1.00\n  lat (usec)   : 10=0.05%\n";
  };
  const std::string first =
      job("0", "read: IOPS=3.0k, BW=1.5GiB/s (1611MB/s)", "(usec): min=1, max=20, avg=10.00") +
      job("0", "read: IOPS=1000, BW=512KiB/s (524kB/s)", "(msec): min=1, max=20, avg= 0.05");
  const LogReport report = read_text(first);
  EXPECT_EQ(report.format, "fio");
  EXPECT_EQ(report.metrics,
            (Metrics{{"read_iops", 4000}, {"read_mib_per_s", 1536.5}, {"read_latency_us", 20}}));
  EXPECT_TRUE(report.remarks.empty());
  EXPECT_EQ(direction_of("read_iops"), Direction::kHigherIsBetter);
  EXPECT_EQ(unit_of("read_mib_per_s"), "MiB/s");
  for (const std::string& next :
       {job("1", "read: IOPS=7, BW=7MiB/s", "(nsec): min=1, max=9000, avg=2000.00"),
        "Run status group 0 (all jobs):\n" +
            job("0", "read: IOPS=7, BW=7MiB/s", "(usec): min=1, max=9, avg=2.00")}) {
    const LogReport later = read_text(first + next);
    EXPECT_EQ(later.metrics, (Metrics{{"read_iops", 7}, {"read_mib_per_s", 7}, {"read_latency_us", 2}}));
    EXPECT_EQ(later.remarks.at(0).kind, "results");
  }
}

}  // namespace
}  // namespace paceline::logs
