#include <thread>

#include "agent/node/ports.h"
#include "base/json.h"
#include "doors/aorta/smoke.h"

namespace paceline::testing {
namespace {

class Probe : public Aorta {
 protected:
  Ran probe(const std::string& keys, const std::string& script, std::vector<std::string> flags = {},
            const Environment& variables = {}) const {
    dir_.write("p.yaml",
               "schema_version: 1\nmode: probe\nticket: T\ntrials: 1\nmitigation_axis: "
               "[none]\ndiagnostic_axis: [none]\n" +
                   keys);
    flags.insert(flags.begin(), {"probe", "--recipe", "p.yaml"});
    flags.insert(flags.end(), {"--", "sh", "-c", script});
    return aorta(flags, variables);
  }

  Value trial(const std::string& cell = "none-none") const {
    return read_json(dir_ / "probe_results/T" / cell / "trial_0/result.json");
  }
  Value cell(std::size_t index) const {
    return read_json(dir_ / "probe_results/T/matrix.json")["cells"][index];
  }

  /// "VERDICT EXIT_CODE DETECTOR..."
  std::string classify(const std::string& keys, const std::string& script,
                       const std::vector<std::string>& flags = {}) const {
    fs::remove_all(dir_ / "probe_results");
    const Ran ran = probe(keys, script, flags);
    EXPECT_EQ(ran.status, 0) << ran.err;
    const Value result = trial();
    std::string text = result["verdict"].text() + " " + result["exit_code"].text();
    for (const char* kind : {"failure_detectors_fired", "error_detectors_fired", "warn_detectors_fired"}) {
      for (const Value& id : result[kind].items()) text += " " + id.text();
    }
    return text;
  }
};

TEST_F(Probe, ClassifiesByTheBuiltInDetectors) {
  EXPECT_EQ(classify("", "true"), "pass 0");
  EXPECT_EQ(classify("", "exit 127"), "fail 127 tier1:exit_nonzero");
  EXPECT_EQ(classify("", "kill -SEGV $$"), "fail -11 tier1:sigsegv");
  EXPECT_EQ(classify("", "touch $AORTA_ARTIFACT_DIR/core.1"), "fail 0 tier1:coredump");
  EXPECT_EQ(classify("", "yes filler | head -c 12000000; echo; echo 'HIP error: late' >&2; echo loss=NaN"),
            "fail 0 tier4:hip_error tier4:nan_signature");
  EXPECT_EQ(classify("", "echo 'HIP error: x'", {"--disable-detector", "tier4"}), "pass 0");
  EXPECT_EQ(classify("timeout_per_trial: 0.3", "exec sleep 60"), "error -1 tier1:timeout");
  EXPECT_EQ(
      classify("timeout_per_trial: 2\nhang_window_sec: 0.2\nhang_grace_period_at_start: 0", "exec sleep 60"),
      "fail -1 tier2:hang tier1:timeout");
  EXPECT_EQ(classify("hang_window_sec: 0.1\nhang_grace_period_at_start: 0", "exec sleep 1"), "pass 0");
}

TEST_F(Probe, ClassifiesByCustomPatternsAndTheirConditions) {
  const std::string patterns = R"yaml(custom_patterns:
- {id: done, match: {regex: ^DONE}, required_for_pass: true}
- {id: high, match: {regex: 'loss (?P<loss>\S+)', condition: "float(capture['loss']) > 10"}}
- {id: odd, match: {regex: odd}, on_match: warn})yaml";
  EXPECT_EQ(classify(patterns, "echo loss 3; echo odd; echo DONE"), "pass 0 custom:odd");
  EXPECT_EQ(classify(patterns, "true"), "fail 0 meta:missing_pass_signal");
  EXPECT_EQ(classify(patterns, "seq -f 'loss 0.%g' 500; echo loss 11.5; echo DONE"), "fail 0 custom:high");
  EXPECT_EQ(trial()["capture"]["loss"], "11.5");
}

TEST_F(Probe, AMissingProgramIsAnErrorAndNeverExitsZero) {
  probe("", "true");
  EXPECT_EQ(aorta({"sweep", "run", "--recipe", "p.yaml", "--", "no-such-program"}).status, 1);
  EXPECT_EQ(trial()["exit_code"], 127);
  EXPECT_EQ(cell(0)["confound"], "did_not_run");
}

TEST_F(Probe, TrustsACellOnlyWithProof) {
  const std::string script = "[ -n \"$HSA_XNACK\" ] || [ $PACELINE_TRIAL = 1 ] || [ $PACELINE_TRIAL = 3 ]";
  const std::string keys = "mitigation_axis: [none, xnack]\nconfound: {threshold: 1000}\n";
  probe(keys + "trials: 2", script);
  EXPECT_EQ(cell(1)["confound"], "unproven");
  probe(keys + "trials: 12", script);
  EXPECT_EQ(cell(1)["confound"], "-");
  EXPECT_EQ(cell(1)["verdict"], "better");
  EXPECT_TRUE(has_text(text_of("probe_results/T/matrix.md"),
                       "| Mitigation | Diagnostic | Environment | Failure rate | Failures | Top failure"));
}

TEST_F(Probe, StopsAfterEnoughEvents) {
  probe("mitigation_axis: [none, xnack]", "[ -n \"$HSA_XNACK\" ]",
        {"--stop-after-events", "2", "--max-trials", "4"});
  EXPECT_EQ(cell(0)["stop_after_note"], "stopped early: 2 fail event(s) in 2 trial(s)");
  EXPECT_EQ(cell(1)["stop_after_note"], "cap reached: 0 fail event(s) in 4 trial(s)");
}

TEST_F(Probe, ResumesTheSameCommandButNeverReportsAnothersResults) {
  probe("", "echo x >> runs");
  EXPECT_TRUE(has_text(probe("", "echo x >> runs").err, "are reused"));
  EXPECT_EQ(text_of("runs"), "x\n");
  probe("", "echo x >> runs", {}, {{"NCCL_ALGO", "Ring"}});
  EXPECT_EQ(text_of("runs"), "x\nx\n");
  probe("", "exit 1");
  EXPECT_EQ(trial()["verdict"], "fail");
  EXPECT_EQ(read_json(dir_ / "probe_results/T.earlier/none-none/trial_0/result.json")["verdict"], "pass");
}

TEST_F(Probe, PacelineResumeRebuildsTheMatrix) {
  probe("", "exit 1");
  const std::string matrix = text_of("probe_results/T/matrix.json");
  fs::remove(dir_ / "probe_results/T/matrix.json");
  EXPECT_EQ(paceline({"resume", "probe_results/T"}).status, 1);
  EXPECT_EQ(text_of("probe_results/T/matrix.json"), matrix);
}

TEST_F(Probe, ItsVerdictIsTheJournalsAndThatOfANativeRunOfItsExperiment) {
  const std::string patterns =
      "custom_patterns: [{id: done, match: {regex: ^DONE}, required_for_pass: true}]";
  for (const auto& [script, passes] :
       {std::pair{"echo DONE", true}, {"echo 'HIP error: x'; echo DONE", false}, {"true", false}}) {
    SCOPED_TRACE(script);
    for (const char* folder : {"probe_results", "again"}) fs::remove_all(dir_ / folder);
    probe(patterns, script);
    EXPECT_EQ(trial()["exit_code"], 0);
    EXPECT_EQ(trial()["verdict"], passes ? "pass" : "fail");
    EXPECT_EQ(cell(0)["passed_count"], passes ? 1 : 0);
    EXPECT_EQ(paceline({"run", "probe_results/T/experiment.yaml", "--out", "again"}).status, passes ? 0 : 1);
    for (const std::string folder : {"probe_results/T", "again"}) {
      const std::string journal = text_of(folder + "/journal.jsonl");
      const Value outcome = parse_json(split(trim(journal), '\n').back(), folder)["outcome"];
      EXPECT_EQ(outcome["status"], passes ? "passed" : "failed") << folder;
    }
  }
}

TEST_F(Aorta, PacelineResumeWritesTheFilesOfASingleCell) {
  dir_.write("w.yaml", "version: 1\nworkloads: {w: {command: [sh, -c, 'exit 0']}}");
  const Ran ran = aorta({"run", "--workload", "w", "--mitigations-file", "w.yaml", "--mitigations", "xnack",
                         "--steps", "7", "--results-dir", "r"});
  ASSERT_EQ(ran.status, 0) << ran.err;
  const std::string file = "r/w/trial_d0_m0_t0.json";
  const std::string written = text_of(file);
  EXPECT_EQ(read_json(dir_ / file)["config"]["steps"], 7);
  fs::remove(dir_ / file);
  EXPECT_EQ(
      run_paceline({"resume", "."}, {}, fs::directory_iterator(dir_ / "r/paceline-runs")->path()).status, 0);
  EXPECT_EQ(text_of(file), written);
}

TEST_F(Probe, KeepsWhatRetentionAsksForAndItsResolvedRecipeReplays) {
  probe(
      "mitigation_axis: [none, xnack]\nenv_passthrough_mode: file\nretain: {on_pass: none, on_fail: summary}",
      "cd $AORTA_ARTIFACT_DIR; touch big.bin a.summary.txt; cat $AORTA_ENV_FILE; [ -z \"$HSA_XNACK\" ]");
  const auto files = [&](const std::string& name) {
    return run({"ls"}, {{"LC_ALL", "C"}}, dir_ / "probe_results/T" / name / "trial_0").out;
  };
  EXPECT_EQ(files("none-none"), "result.json\n");
  EXPECT_EQ(files("xnack-none"), "a.summary.txt\nprobe.env\nresult.json\nstderr.log\nstdout.log\n");
  EXPECT_EQ(text_of("probe_results/T/xnack-none/trial_0/stdout.log"), "HSA_XNACK=1\n");
  EXPECT_EQ(fs::status(dir_ / "probe_results/T/xnack-none/trial_0/probe.env").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(
      aorta({"probe", "--recipe", "probe_results/T/recipe.resolved.yaml", "--output", "again", "--", "true"})
          .status,
      0);
  EXPECT_FALSE(fs::exists(dir_ / "again/T/xnack-none/trial_0/stdout.log"));
}

TEST_F(Probe, WrapsTheCommandInAStandInForRocprof) {
  fs::permissions(dir_.write("rocprofv3", R"(#!/bin/sh
echo "$@" > arguments
while [ "$1" != -d ]; do shift; done
mkdir -p "$2"
printf '"Name","Calls","TotalDurationNs"\n"gemm<a, b>",3,4000000\n"fill",2,1000000\n' > "$2/1_kernel_stats.csv"
shift 3; exec "$@"
)"),
                  fs::perms::owner_all);
  probe("collect: {rocprof: {trace: 'kernel, memory_copy'}}", "true", {},
        {{"ROCPROF_BIN", dir_ / "rocprofv3"}});
  EXPECT_TRUE(
      text_of("arguments").starts_with("--kernel-trace --memory-copy-trace --stats --output-format csv -d "));
  EXPECT_EQ(cell(0)["metrics_summary"]["rocprof_kernel_count"]["mean"], 5);
  EXPECT_EQ(cell(0)["metrics_summary"]["rocprof_top_kernel_ms"]["mean"], 4);
}

TEST_F(Aorta, ABareDistributedRunIsRefusedWithCommandsThatWork) {
  dir_.write("r.yaml", kRaceRecipe);
  const Ran ran = aorta({"triage", "run", "--recipe", "r.yaml"});
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(
      ran.err, "torchrun --standalone --nproc_per_node=2 $(which aorta) triage run --recipe r.yaml\n"));
  EXPECT_EQ(aorta({"triage", "run", "--recipe", "r.yaml", "--dry-run"}).status, 0);
  EXPECT_FALSE(fs::exists(dir_ / "triage_results"));
}

TEST_F(Aorta, RanksStartedBySrunsVariablesStayInStepAndOnlyRankZeroWrites) {
  dir_.write("r.yaml", kRaceRecipe);
  const agent::ReservedPort port = agent::reserve_port();
  const auto rank = [&](const std::string& number) {
    return aorta({"triage", "run", "--recipe", "r.yaml", "--output-dir", "from" + number},
                 {{"SLURM_PROCID", number},
                  {"SLURM_LOCALID", number},
                  {"SLURM_STEP_NUM_TASKS", "2"},
                  {"SLURM_STEP_NUM_NODES", "1"},
                  {"XDG_CONFIG_HOME", dir_.path()},
                  {"MASTER_PORT", std::to_string(port.number)}});
  };
  Ran follower{};
  std::thread other([&] { follower = rank("1"); });
  const Ran leader = rank("0");
  other.join();
  expect_passing_matrix(leader, 2);
  EXPECT_EQ(follower.status, 0);
  EXPECT_EQ(follower.out, "");
  EXPECT_FALSE(fs::exists(dir_ / "from1"));
  EXPECT_TRUE(folder_of(leader).string().starts_with((dir_ / "from0/T_1/race/20").string()));
  for (const char* file :
       {"matrix.md", "perf.md", "host_env.json", "environments/local/env.json",
        "trials/xnack-local/2/rank-1.err", "cells/xnack-local/race/trial_d0_m0_t0.stdout.log"}) {
    EXPECT_TRUE(fs::exists(folder_of(leader) / file)) << file;
  }
}

TEST_F(Aorta, AWorkloadIsAnErrorInItsCellUntilACommandIsRegistered) {
  std::vector<std::string> words = {"triage",
                                    "run",
                                    "--workload",
                                    "training",
                                    "--mitigation-axis",
                                    "none, mine",
                                    "--environment-axis",
                                    "venv",
                                    "--trials",
                                    "1",
                                    "--steps",
                                    "7",
                                    "--mitigations-file",
                                    "s.json"};
  const std::string sidecar =
      R"({"version": 1, "mitigations": {"mine": {"A": "a"}}, "environments": {"venv": {"venv": "v"}})";
  dir_.write("s.json", sidecar + "}");
  const Ran unknown = aorta(words);
  EXPECT_EQ(unknown.status, 1);
  EXPECT_TRUE(has_text(read_json(folder_of(unknown) / "matrix.json")["cells"][1]["error"].text(),
                       "\"training\" is not built into Paceline"));

  dir_.write(
      "s.json",
      sidecar + R"(, "workloads": {"training": {"command": "echo $A $PACELINE_CONFIG ${PATH%%:*}"}}})");
  EXPECT_EQ(aorta(words).status, 1) << "its venv does not exist";
  make_directories(dir_ / "v/bin");
  const Ran known = aorta(words);
  EXPECT_EQ(known.status, 0);
  EXPECT_EQ(read_file(folder_of(known) / "trials/mine-venv/1/rank-0.out"), "a {\"steps\":7} v/bin\n");
  EXPECT_TRUE(fs::exists(folder_of(known) / "sidecars/s.json"));

  EXPECT_EQ(aorta({"run", "--workload", "training", "--mitigations-file", "s.json", "--extra-env", "A=b",
                   "--trials", "2"})
                .status,
            0);
  EXPECT_EQ(read_json(dir_ / "results/training/trial_d0_m0_t1.json")["exit_status"], "ok");
}

TEST_F(Aorta, KeepsAortasExitCodes) {
  dir_.write("r.yaml", kRaceRecipe);
  dir_.write("bad.yaml", "schema_version: 1\n");
  const std::vector<std::pair<std::vector<std::string>, int>> cases = {
      {{"triage", "run", "--recipe", "bad.yaml"}, 1},
      {{"triage", "run", "--recipe", "absent.yaml"}, 2},
      {{"triage", "run", "--workload", "race"}, 2},
      {{"triage", "run", "--recipe", "r.yaml", "--trials", "2"}, 2},
      {{"probe", "--recipe", "r.yaml", "--", "true"}, 2},
      {{"sweep", "run", "--recipe", "r.yaml", "--dry-run", "-vv"}, 0},
      {{"env", "probe", "-o", "env.json"}, 0},
      {{"agent"}, 2}};
  for (const auto& [words, status] : cases) EXPECT_EQ(aorta(words).status, status) << shell_command(words);
  EXPECT_EQ(read_json(dir_ / "env.json")["schema_version"], "1.7");
  EXPECT_TRUE(has_text(aorta({"triage", "list-mitigations"}).out, "HSA_ENABLE_SDMA=0"));
  EXPECT_TRUE(has_text(aorta({"sweep", "list-environments"}).out, "local"));
  EXPECT_TRUE(has_text(aorta({"probe", "--list-patterns"}).out, "tier4:python_traceback"));
}

TEST_F(Aorta, EveryRealRecipePassesADryRunButTheSanitizers) {
  SKIP_WITHOUT_CORPUS();
  std::vector<std::string> sidecars;
  std::vector<fs::path> recipes;
  for (const fs::directory_entry& entry : fs::directory_iterator(corpus_dir() / "aorta")) {
    if (entry.path().extension() == ".json")
      sidecars.insert(sidecars.end(), {"--mitigations-file", entry.path()});
    if (entry.path().extension() == ".yaml") recipes.push_back(entry.path());
  }
  ASSERT_GE(recipes.size(), 17U);
  for (const fs::path& recipe : recipes) {
    for (std::vector<std::string> words :
         {std::vector<std::string>{"aorta", "sweep", "run", "--recipe"}, {"run"}}) {
      words.insert(words.end(), {recipe, "--dry-run"});
      words.insert(words.end(), sidecars.begin(), sidecars.end());
      const Ran ran = paceline(words);
      const bool is_sanitizer = recipe.filename() == "asan-clean.yaml";
      EXPECT_EQ(ran.status != 0, is_sanitizer) << recipe << ran.err;
      EXPECT_EQ(static_cast<bool>(has_text(ran.err, "sanitizer recipes are not supported")), is_sanitizer);
    }
  }
}

}  // namespace
}  // namespace paceline::testing
