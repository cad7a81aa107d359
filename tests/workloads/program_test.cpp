#include <gtest/gtest.h>

#include "agent/node/ports.h"
#include "base/json.h"
#include "support/expectations.h"
#include "support/places.h"
#include "support/programs.h"
#include "workloads/catalogue.h"

namespace paceline::testing {
namespace {

class Workloads : public ::testing::Test {
 protected:
  Workloads() {
    const fs::path stand_ins = source_dir() / "tests/stand_ins";
    variables_["PATH"] = (stand_ins / "serving").string() + ":" + (stand_ins / "programs").string() + ":" +
                         environment_variable("PATH").value();
    variables_["PYTHONPATH"] = stand_ins / "serving";
    variables_["PYTHONDONTWRITEBYTECODE"] = "1";
  }

  Ran paceline(std::vector<std::string> words) {
    return run_paceline(std::move(words), variables_, dir_.path());
  }

  Ran run_file(const std::string& text, std::vector<std::string> words = {}) {
    words.insert(words.begin(), {"run", dir_.write("e.yaml", text), "--out", std::to_string(++runs_)});
    return paceline(std::move(words));
  }

  Value result() const { return read_json(dir_ / std::to_string(runs_) / "result.json"); }
  double metric(const char* name) const { return result()["cases"][0]["metrics"][name]["median"].number(); }
  std::string evidence() const { return result()["cases"][0]["causes"][0]["evidence"].text(); }

  TempDir dir_;
  Environment variables_ = open_mpi_environment();
  int runs_ = 0;
};

TEST_F(Workloads, EveryEntryIsListedAndPlannedOnEveryTarget) {
  const Value listed = parse_json(paceline({"workloads", "--json"}).out, "out")["workloads"];
  ASSERT_EQ(listed.items().size(), workloads::catalogue().size());
  for (const Value& entry : listed.items()) {
    const std::string name = entry["name"].text();
    EXPECT_TRUE(has_text(paceline({"workloads"}).out, entry["description"].text()));
    const std::string text =
        "workload: " + name + (entry["params"][0]["required"].boolean() ? "\nparams: {model: m}" : "");
    for (const std::string target : {"local", "{ssh: {hosts: [127.0.0.1]}}", "slurm", "kubernetes"}) {
      const Ran ran =
          run_file(text + (target == "kubernetes" ? "\nimage: i" : ""), {"--dry-run", "--target", target});
      EXPECT_EQ(ran.status, 0) << name << " on " << target << ": " << ran.err;
      EXPECT_EQ(ran.err, "") << name << " on " << target;
    }
  }
  EXPECT_TRUE(has_text(paceline({"workloads", "fio"}).out, "One of read, write, randread"));
  EXPECT_TRUE(has_text(paceline({"workloads", "nccl"}).err, "there is no workload \"nccl\""));
  EXPECT_TRUE(has_text(run_file("workload: nccl-test").err, "did you mean \"nccl-tests\""));
}

TEST_F(Workloads, CloudaisTemplatesAreListedWithTheirNativeCounterparts) {
  const Value listed = parse_json(paceline({"workloads", "--json"}).out, "out")["cloudai_templates"];
  const std::string text = paceline({"workloads"}).out;
  ASSERT_EQ(listed.items().size(), 11U);
  for (const Value& each : listed.items()) {
    EXPECT_NE(each["description"].text(), "");
    EXPECT_TRUE(has_text(text.substr(text.find("test_template_name")), each["description"].text()));
    EXPECT_TRUE(each["native"].is_null() || workloads::catalogue().contains(each["native"].text()));
  }
  const Value one = parse_json(paceline({"workloads", "NcclTest", "--json"}).out, "out");
  EXPECT_EQ(one["workloads"], Value::list());
  EXPECT_EQ(one["cloudai_templates"][0]["native"], "nccl-tests");
  EXPECT_EQ(one["cloudai_templates"][0]["cmd_args"][0]["name"], "docker_image_url");
  for (const char* of_either : {"server_args", "serve_wait_seconds"})
    EXPECT_TRUE(has_text(paceline({"workloads", "vllm"}).out, of_either));
  EXPECT_TRUE(has_text(paceline({"workloads", "MegatronRn"}).err, "did you mean \"MegatronRun\""));
}

TEST_F(Workloads, ADryRunShowsWhatGoesAroundEachCasesCommand) {
  const Ran ran = run_file(
      "params: {tp: 2}\ncases:\n- {name: a, workload: vllm, params: {model: m}, after: [[sync]]}\n"
      "- {name: b, workload: nccl-tests, tools: [nsys]}",
      {"--dry-run"});
  EXPECT_TRUE(
      has_text(ran.out,
               "\nBefore: claim_port; server (in the background): vllm serve m --tensor-parallel-size 2 "
               "--host 127.0.0.1 --port 8300\nAfter: after1: sync\n\n"))
      << ran.err;
  EXPECT_TRUE(
      has_text(ran.out, "\nb | Launcher: mpirun\nb | Tools: nsys\nb | Before: none\nb | After: none\n"));
  EXPECT_TRUE(has_text(run_file("command: [ls]", {"--dry-run"}).out, "Runs: ls\n\nCase"));
}

TEST_F(Workloads, AKeyAmongTheParametersIsWarnedOf) {
  const auto warnings = [&](const std::string& params) {
    return run_file("workload: vllm\nenv: {API_KEY: {secret: HOME}}\nparams: {model: m, " + params + "}",
                    {"--dry-run"})
        .err;
  };
  EXPECT_TRUE(has_text(warnings("server_args: [--api-key, planted]"), "--api-key looks like a secret"));
  EXPECT_TRUE(has_text(warnings("args: [--hf-token=planted]"), "--hf-token looks like a secret"));
  EXPECT_TRUE(has_text(warnings("hf_token: planted, args: ['{hf_token}']"), "hf_token looks like a secret"));
  EXPECT_EQ(
      warnings("server_args: [--api-key, {expand: '${API_KEY}'}, --use-auth-token, --max-tokens, 1000000]"),
      "");
}

TEST_F(Workloads, RealFioIsSummedOverRanksAndLeavesNoFile) {
  make_directories(dir_ / "my data");
  const Ran ran = run_file(
      "workload: fio\nranks: 2\nparams: {folder: my data, rw: write, size: 1m, block_size: 4k, direct: 0, "
      "engine: psync,\n"
      "  runtime: 2s, args: [--rate_iops=100]}");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_NEAR(metric("write_iops"), 200, 40);
  EXPECT_NEAR(metric("write_mib_per_s") * 256 / metric("write_iops"), 1, 0.05);
  EXPECT_GT(metric("write_latency_us"), 0);
  EXPECT_TRUE(fs::is_empty(dir_ / "my data"));
}

TEST_F(Workloads, NcclTestsPassesOnlyWithAWholeTableFromOneRank) {
  const std::string text = "workload: nccl-tests\nranks: 2\n";
  ASSERT_EQ(run_file(text, {"--trace"}).status, 0);
  EXPECT_EQ(metric("peak_busbw_gbps"), 70);
  EXPECT_EQ(run_file(text + "env: {FAULT: no-mpi}").status, 1);
  EXPECT_TRUE(has_text(evidence(), "built without MPI"));
  fs::permissions(dir_.write("both", "#!/bin/sh\nall_reduce_perf -n 10 && all_reduce_perf -n 40\n"),
                  fs::perms::owner_all);
  ASSERT_EQ(run_file(text + "params: {program: ./both}").status, 0);
  EXPECT_EQ(metric("peak_busbw_gbps"), 90);
  EXPECT_EQ(run_file(text + "pass: {require: [{condition: peak_busbw_gbps > 80}]}").status, 1);
  EXPECT_EQ(run_file(text + "env: {FAULT: early}").status, 1);
  EXPECT_EQ(evidence(), "the output ends before \"Avg bus bandwidth\"");
  EXPECT_EQ(paceline({"run", std::to_string(runs_) + "/experiment.yaml", "--out", "again"}).status, 1);
}

TEST_F(Workloads, TheOthersPassOnlyWhenTheyPrintResults) {
  struct Sample {
    std::string keys, output, metric;
  };
  const std::vector<Sample> samples = {
      {"workload: osu\nparams: {program: ./bench}", "# Size  Avg Latency(us)\n4  2.50\n", "min_latency_us"},
      {"workload: ucc\nparams: {program: ./bench}", "Count Size Time, us\n1 4 2.50 2.00 3.00\n",
       "min_latency_us"},
      {"workload: megatron\nparams: {script: bench}",
       " iteration 1/ 50 | consumed samples: 64 | elapsed time per iteration (ms): 2.5 | lm loss: 1.3E+01 "
       "|\n",
       "step_time_ms"}};
  fs::permissions(dir_.write("bench", "#!/usr/bin/env python3\nprint(open('output').read())\n"),
                  fs::perms::owner_all);
  for (const Sample& sample : samples) {
    dir_.write("output", sample.output);
    ASSERT_EQ(run_file(sample.keys).status, 0) << sample.keys;
    EXPECT_EQ(metric(sample.metric.c_str()), 2.5);
    dir_.write("output", "Usage: bench [options]");
    EXPECT_EQ(run_file(sample.keys).status, 1) << sample.keys;
    EXPECT_TRUE(has_text(evidence(), "the output has no "));
  }
}

TEST_F(Workloads, TriageCuresAFailureThatExitsWithZero) {
  const Ran ran = run_file("workload: nccl-tests\nenv: {FAULT: early}\ntry: [nccl_p2p_disable]");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(result()["best"], "nccl_p2p_disable");
}

TEST_F(Workloads, ASearchFindsTheBestValueOfAParameter) {
  const Ran ran = run_file(
      "workload: rccl-tests\nsweep: {iterations: [10, 40, 90]}\ngoal: peak_busbw_gbps\nsearch: {reruns: 0}");
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(result()["best"], "iterations=40");
}

TEST_F(Workloads, AServedModelIsMeasuredOnceItIsHealthy) {
  for (const std::string name : {"vllm", "sglang"}) {
    const int port = agent::reserve_port().number;
    const std::string text =
        "workload: " + name + "\nparams:\n  model: m\n  requests: 3\n  port: " + std::to_string(port);
    const Ran ran = run_file(text);
    ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
    EXPECT_EQ(metric("output_tokens_per_s"), 3 * 128);
    EXPECT_FALSE(agent::accepts_connections_on_loopback(port));
    EXPECT_EQ(run_file(text + "\n  server_args: [--refuse]").status, 1);
    EXPECT_EQ(evidence(), "the benchmark completed no request");
    EXPECT_EQ(run_file(text + "\n  server_args: [--drop]").status, 1);
    EXPECT_EQ(evidence(), "the benchmark completed fewer than `requests` requests");
  }
}

TEST_F(Workloads, VllmFailsOnALostRequestHoweverManyItWasAskedFor) {
  const std::string text =
      "workload: vllm\nparams:\n  model: m\n  requests: 3\n  args: [--num-prompts, 9, --count-failures]\n  "
      "port: " +
      std::to_string(agent::reserve_port().number);
  EXPECT_EQ(run_file(text).status, 0);
  EXPECT_EQ(run_file(text + "\n  server_args: [--drop]").status, 1);
  EXPECT_EQ(evidence(), "some requests failed");
}

TEST_F(Workloads, ATrialNeverMeasuresAnotherTrialsServer) {
  for (const std::string name : {"vllm", "sglang"}) {
    const std::string text = "workload: " + name + "\nparams:\n  model: m\n  requests: 3\n  port: " +
                             std::to_string(agent::reserve_port().number);
    // Whichever trial has the port keeps it until the other has been refused.
    run_file(text +
             "\ntrials: 2\ntarget: {local: {parallel: 2}}\nafter: [[sh, -c, 'until grep -qs another "
             "\"$PACELINE_TRIAL_DIR\"/../*/claim_port.*.err; do sleep 0.1; done']]\ntimeout: 60s");
    EXPECT_EQ(result()["cases"].items().at(0)["passed"], 1);
    EXPECT_EQ(result()["cases"].items().at(0)["errors"], 1);
    EXPECT_NE(run_file(text + "\nranks: 2").status, 0);
    EXPECT_EQ(result()["cases"].items().at(0)["errors"], 1);
  }
}

TEST_F(Workloads, TheExampleFailsAFileThatGrows) {
  variables_["PACELINE_WORKLOADS"] = testing::source_dir() / "examples/workloads";
  dir_.write("tiny", "a");
  EXPECT_EQ(run_file("workload: compress\nparams: {file: tiny}").status, 1);
  EXPECT_EQ(evidence(), "the file did not shrink");
}

TEST_F(Workloads, AUsersOwnFileIsNotNeededToRunAgain) {
  dir_.write(
      "mine/count.yaml",
      "\xEF\xBB\xBF"
      "description: Counts\r\nparams: {to: 3, word: a}\r\ncommand: [printf, '%s %s\\n', '{word}', '{to}']\r\n"
      "metrics: {count: {pattern: ' (\\d+)$', better: higher}}\r\npass: {require: [{condition: count > "
      "2}]}\r\n");
  dir_.write("mine/more.yml", "like: count\nparams: {to: 9}");
  variables_["PACELINE_WORKLOADS"] = dir_ / "mine";
  EXPECT_TRUE(has_text(paceline({"workloads"}).out, "mine/count.yaml"));
  ASSERT_EQ(run_file("workload: more\nparams: {word: '$(exit 1); \"'}").status, 0);
  EXPECT_EQ(metric("count"), 9);
  EXPECT_EQ(read_file(dir_ / "1/trials/baseline/1/rank-0.out"), "$(exit 1); \" 9\n");
  EXPECT_EQ(run_file("workload: count\nparams: {to: 2}").status, 1);
  variables_.erase("PACELINE_WORKLOADS");
  EXPECT_EQ(paceline({"run", "1/experiment.yaml", "--out", "a"}).status, 0);
  EXPECT_EQ(paceline({"run", "2/experiment.yaml", "--out", "b"}).status, 1);
}

TEST_F(Workloads, ABadFileIsNamedAndStopsOnlyWhatNeedsTheCatalogue) {
  const std::string start = "description: d\ncommand: [a]\n";
  variables_["PACELINE_WORKLOADS"] = "w.yaml";
  EXPECT_TRUE(has_text(paceline({"workloads"}).err, "w.yaml"));
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "w.yaml"},
           {"description: d", "a workload needs a command"},
           {"command: [a]", "description"},
           {start + "parms: {}", "w.yaml:3: parms: unknown key (did you mean \"params\"?)"},
           {start + "format: 2", "format"},
           {start + "like: fioo", "did you mean \"fio\""},
           {start + "params: {n: {type: integer, default: x}}", "params.n.default: expected a whole number"},
           {start + "params: {n: {type: table}}", "a parameter is text, an integer"},
           {start + "params: {n: 1}", "params.n: nothing uses {n}"},
           {start + "params: {n: }", "give a default"},
           {start + "pass: {require: [{line: '('}]}", "w.yaml:3: pass.require[0].line"},
           {"description: d\nparams: {args: []}\ncommand: a {args}", "{args} is a list"}}) {
    dir_.write("w.yaml", text);
    const Ran ran = paceline({"workloads"});
    EXPECT_EQ(ran.status, 2) << text;
    EXPECT_TRUE(has_text(ran.err, message));
  }
  EXPECT_EQ(run_file("workload: fio").status, 2);
  EXPECT_EQ(run_file("command: [echo]").status, 0);
  variables_["PACELINE_WORKLOADS"] = dir_.write("race.yaml", start).string();
  EXPECT_TRUE(has_text(paceline({"workloads"}).err, "and not race"));
}

}  // namespace
}  // namespace paceline::testing
