#include <algorithm>

#include "base/json.h"
#include "driver/runs.h"

namespace paceline::testing {
namespace {

TEST_F(Runs, ABareCommandGetsTorchrunsVariablesAndKeepsEachRanksOutput) {
  const Ran ran = paceline({"run", "--ranks", "3", "--out", "out", "--", "sh", "-c",
                            "echo $RANK/$WORLD_SIZE/$LOCAL_RANK $MASTER_ADDR; echo e$RANK >&2"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(text_of("out/trials/baseline/1/rank-2.out"), "2/3/2 127.0.0.1\n");
  EXPECT_EQ(text_of("out/trials/baseline/1/rank-1.err"), "e1\n");
  EXPECT_EQ(result()["trials"], 1);
  EXPECT_TRUE(result()["best"].is_null());
  EXPECT_EQ((ran.out + ran.err).find_first_of("\r\x1b"), std::string::npos);
}

TEST_F(Runs, ATerminalGetsALiveLine) {
  const std::string command =
      shell_command({paceline_program(), "run", "--trials", "2", "--", "sleep", "0.2"});
  const Ran ran = run({"script", "--quiet", "--return", "--command", command, "/dev/null"},
                      {{"TERM", "xterm"}}, dir_.path());
  EXPECT_EQ(ran.status, 0);
  EXPECT_TRUE(has_text(ran.out, "running baseline #2\x1b[K"));
  EXPECT_TRUE(has_text(ran.out, "All 2 trials passed."));
}

TEST_F(Runs, UsersTextArrivesUnchangedAndTheSavedExperimentRunsAgain) {
  const std::string odd = "é 'a' \"b\" $(touch hacked) `x` ../\n|*";
  const Value experiment =
      Value::map({{"command", Value::List{"sh", "-c", "printf %s \"$V$1$PACELINE_CASE$S\"", "-", odd}},
                  {"env", Value::map({{"V", odd}, {"S", Value::map({{"shell", "$((1+1))"}})}})},
                  {"cases", Value::List{Value::map({{"name", odd}})}}});
  ASSERT_EQ(run_file(to_json(experiment)).status, 0);
  ASSERT_EQ(paceline({"run", "out/experiment.yaml", "--out", "again"}).status, 0);
  EXPECT_EQ(text_of("again/experiment.yaml"), text_of("out/experiment.yaml"));
  EXPECT_EQ(first_case()["name"], odd);
  EXPECT_EQ(read_file(fs::directory_iterator(dir_ / "again/trials")->path() / "1/rank-0.out"),
            odd + odd + odd + "2");
  EXPECT_FALSE(fs::exists(dir_ / "hacked"));
}

TEST_F(Runs, OneRanksDeathEndsTheWholeTreeAndNamesIt) {
  EXPECT_EQ(run_file(std::string(kStubbornTree) + "  [ $RANK = 1 ] && kill -SEGV $$; sleep 120\n").status, 1);
  EXPECT_EQ(noted_processes().size(), 4U);
  EXPECT_EQ(survivors(), 0);
  EXPECT_EQ(first_case()["findings"][0]["kind"], "crash");
  EXPECT_EQ(to_json(first_case()["findings"][0]["ranks"]), "[1]");
}

TEST_F(Runs, RanksThatAllFailAlikeBlameNobody) {
  EXPECT_EQ(run_file("ranks: 2\ncommand: echo $$ >> pids; until [ $(wc -l < pids) = 2 ]; do :; done; exit 4")
                .status,
            1);
  EXPECT_EQ(to_json(first_case()["findings"]), "[]");
}

TEST_F(Runs, TheTimeLimitEndsTheWholeTree) {
  EXPECT_EQ(run_file(std::string(kStubbornTree) + "  sleep 120\ntimeout: 2s\n").status, 1);
  EXPECT_EQ(noted_processes().size(), 4U);
  EXPECT_EQ(survivors(), 0);
  EXPECT_EQ(first_case()["causes"][0]["cause"], "time-limit");
}

TEST_F(Runs, APassingTrialLeavesNoDaemonEither) {
  EXPECT_EQ(run_file(kStubbornTree).status, 0);
  EXPECT_EQ(survivors(), 0);
}

TEST_F(Runs, WhatCannotStartIsAnErrorAndNotAFailure) {
  const Ran ran = run_file(R"(
cases:
  - {name: missing, command: [no-such-program]}
  - {name: in-script, command: no-such-program}
  - {name: set-up, command: [touch, ran], before: [exit 5]}
  - {name: folder, command: [touch, ran], directory: nowhere}
  - {name: unready, command: [touch, ran], before: [{command: sleep 60, background: true, ready: {command: exit 1, timeout: 0.1s}}]}
)");
  EXPECT_EQ(ran.status, 3);
  const Value all = result();
  for (const Value& each : all["cases"].items()) {
    EXPECT_EQ(each["errors"], 1) << each["name"].text();
    EXPECT_TRUE(each["failure_rate"].is_null());
  }
  EXPECT_FALSE(fs::exists(dir_ / "ran"));
  EXPECT_TRUE(has_text(ran.out, "no such program on PATH"));
}

TEST_F(Runs, StepsRunInOrderAroundAServiceOnEachNode) {
  EXPECT_EQ(run_file(R"(
nodes: 2
ranks_per_node: 2
before:
  - {command: echo once >> log, scope: once}
  - {name: server, command: 'echo $$ >> pids; sleep 0.2; touch up$NODE_RANK; exec sleep 120', background: true, ready: {command: test -e up$NODE_RANK}}
command: test -e up$NODE_RANK && echo $RANK $LOCAL_RANK $WORLD_SIZE
after: [echo after >> log]
)")
                .status,
            0);
  EXPECT_EQ(text_of("log"), "once\nafter\nafter\n");
  EXPECT_EQ(text_of("out/trials/baseline/1/rank-3.out"), "3 1 4\n");
  EXPECT_EQ(survivors(), 0);
}

TEST_F(Runs, OneFailedNodeStopsTheOtherAndCleanUpStillRuns) {
  EXPECT_EQ(run_file("nodes: 2\ncommand: 'touch up$RANK; [ $RANK = 0 ] && exec sleep 120; until [ -e up0 ]; "
                     "do sleep 0.02; done; exit 1'\nafter: [echo after >> log]")
                .status,
            1);
  EXPECT_EQ(first_case()["failed"], 1);
  EXPECT_EQ(text_of("log"), "after\nafter\n");
}

TEST_F(Runs, TheMainStepsOutcomeBeatsACleanUpsAndAServiceIsWatchedToo) {
  run_file(R"(
detectors: {patterns: [{id: bad, regex: CORRUPT}]}
cases:
  - {name: late, command: sleep 60, timeout: 0.5s, after: [no-such-program]}
  - {name: unchecked, command: ["true"], after: [[no-such-program]]}
  - {name: service, command: ["true"], before: [{command: echo CORRUPT; touch up; sleep 60, background: true, ready: {command: test -e up}}]}
)");
  const Value cases = result()["cases"];
  EXPECT_EQ(cases[0]["causes"][0]["cause"], "time-limit");
  EXPECT_EQ(cases[1]["errors"], 1);
  EXPECT_EQ(cases[2]["failed"], 1);
}

TEST_F(Runs, WhatAnOuterLauncherCannotHonourIsRefused) {
  const Environment torchrun = {
      {"RANK", "0"}, {"WORLD_SIZE", "2"}, {"TORCHELASTIC_RUN_ID", "x"}, {"MASTER_ADDR", "127.0.0.1"}};
  EXPECT_TRUE(has_text(run_file("command: x\nranks: 4", torchrun).err, "the launcher started 2"));
  EXPECT_TRUE(has_text(run_file("command: x\nbefore: [y]", torchrun).err, "scope: each-rank"));
}

TEST_F(Runs, LogsGiveMetricsAndCauses) {
  const Ran ran = run_file(R"(
trials: 2
logs: {metrics: {own: {pattern: 'own=(\d+)'}}}
cases:
  - {name: fine, command: 'echo "performance: 1$PACELINE_TRIAL.5 tokens_per_second"; echo own=7; echo "Error code: 0"'}
  - {name: oom, command: 'echo "performance: 99 tokens_per_second"; echo "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB" >&2; exit 1'}
  - {name: nan, command: 'echo " iteration 1/ 2 | elapsed time per iteration (ms): 5.0 | lm loss: nan | number of nan iterations: 0 |"'}
)");
  const Value cases = result()["cases"];
  EXPECT_EQ(cases[0]["passed"], 2);
  EXPECT_EQ(cases[0]["metrics"]["tokens_per_second"]["median"], 12);
  EXPECT_EQ(cases[0]["metrics"]["own"]["median"], 7);
  EXPECT_EQ(to_json(cases[1]["metrics"]), "{}");
  EXPECT_EQ(cases[2]["causes"][0]["cause"], "nan");
  EXPECT_TRUE(has_text(ran.out, "out-of-memory"));
  EXPECT_TRUE(has_text(text_of("out/report.md"), "CUDA out of memory"));
}

TEST_F(Runs, SecretsReachTheJobButNoFile) {
  const Ran ran = run_file(
      "command: 'echo ${#HF_TOKEN} ${#DB} $HF_TOKEN $DB $WANDB_API_KEY >&2; exit 1'\nenv: {HF_TOKEN: "
      "planted-one, DB: {secret: OUTER}}",
      {{"OUTER", "planted-two!"}, {"WANDB_API_KEY", "planted-three"}});
  EXPECT_TRUE(text_of("out/trials/baseline/1/rank-0.err").starts_with("11 12 ***"));
  EXPECT_EQ(run({"grep", "-r", "planted-", dir_ / "out"}).out, "");
  EXPECT_FALSE(has_text(ran.out + ran.err, "planted-"));
}

TEST_F(Runs, BadInputStartsAndWritesNothing) {
  const Ran ran = run_file("command: [touch, ran]\ncases:\n  - name: a\n  - name: b\n    timeot: 5s\n");
  EXPECT_EQ(ran.status, 2);
  EXPECT_EQ(ran.err, "paceline: e.yaml:5: cases[1].timeot: unknown key (did you mean \"timeout\"?)\n");
  for (const std::vector<std::string>& words :
       std::vector<std::vector<std::string>>{{"run"},
                                             {"run", "absent.yaml"},
                                             {"run", "--trails", "2", "--", "true"},
                                             {"run", "--ranks", "0", "--", "true"},
                                             {"run", "--try", "nope", "--", "true"},
                                             {"run", "--try", "HF_TOKEN=abcdefgh", "--", "true"},
                                             {"run", "--try", "all,no name=1", "--", "true"},
                                             {"rnu"},
                                             {"resume", "."}}) {
    EXPECT_EQ(paceline(words).status, 2) << shell_command(words);
  }
  EXPECT_EQ(paceline({"run", "--dry-run", "--try", "all", "--", "touch", "ran"}).status, 0);
  EXPECT_EQ(std::distance(fs::directory_iterator(dir_.path()), {}), 1);
}

TEST_F(Runs, ARunOverwritesNothing) {
  dir_.write("experiment.yaml", "command: [\"true\"] # mine\n");
  EXPECT_EQ(paceline({"run", "experiment.yaml", "--out", "."}).status, 2);
  EXPECT_EQ(paceline({"run", "experiment.yaml", "--out", "out"}).status, 0);
  EXPECT_TRUE(has_text(paceline({"run", "experiment.yaml", "--out", "out"}).err, "already holds a run"));
}

std::string flaky_unless(const std::string& cure) {
  return cure + " || [ $((PACELINE_TRIAL_SEED % 100)) -ge 35 ]";
}

TEST_F(Runs, TriageOfRealProcessesFindsTheOneCureAmongAllMitigations) {
  const Ran ran = paceline({"run", "--try", "all", "--seed", "1", "--out", "out", "--", "sh", "-c",
                            flaky_unless("[ \"$HSA_ENABLE_SDMA\" = 0 ]")},
                           {{"NCCL_SHM_DISABLE", "1"}});
  // Processes this short can differ by more than the threshold on a busy machine, so both verdicts are right.
  std::vector<std::string> cures;
  const Value all = result();
  for (const Value& each : all["cases"].items()) {
    if (each["verdict"] == "better" || each["verdict"] == "masked") cures.push_back(each["name"].text());
  }
  EXPECT_EQ(cures, std::vector<std::string>{"hsa_no_sdma"});
  EXPECT_TRUE(ran.out.ends_with("export HSA_ENABLE_SDMA=0\n")) << ran.out;
  EXPECT_TRUE(
      has_text(ran.out, "nccl_shm_disable changes nothing here: the environment already has these values"));
}

TEST_F(Runs, TriageOfRealProcessesFindsAPairAndOtherwiseNothing) {
  std::string yaml = "trials: auto\nseed: 1\nconfound_threshold: 100\ncases:\n- name: baseline\n";
  for (int i = 1; i <= 16; ++i)
    yaml += "- {name: m" + std::to_string(i) + ", env: {M" + std::to_string(i) + ": 1}}\n";
  EXPECT_EQ(run_file(yaml + "command: '" + flaky_unless("[ \"$M3$M11\" = 11 ]") + "'").status, 0);
  EXPECT_EQ(result()["best"], "m3+m11");
  EXPECT_TRUE(text_of("out/report.md").ends_with("export M3=1\nexport M11=1\n```\n"));

  fs::remove_all(dir_ / "out");
  EXPECT_EQ(run_file(yaml + "command: '" + flaky_unless("false") + "'").status, 1);
  EXPECT_TRUE(result()["best"].is_null());
}

TEST_F(Runs, AGoalIsSettledWithRealProcesses) {
  EXPECT_EQ(run_file(R"(
command: 'echo "performance: $(({base} + PACELINE_TRIAL_SEED % 5)) score"'
trials: auto
seed: 1
goal: {maximize: score}
cases: [{name: a, params: {base: 1000}}, {name: b, params: {base: 1200}}, {name: c, params: {base: 800}}, {name: d, params: {base: 1000}}]
)")
                .status,
            0);
  const Value all = result();
  EXPECT_EQ(all["cases"][1]["verdict"].text() + all["cases"][2]["verdict"].text() +
                all["cases"][3]["verdict"].text(),
            "fasterslowersame");
  EXPECT_EQ(all["best"], "b");
  EXPECT_EQ(all["cases"][1]["params"]["base"], 1200);
}

TEST_F(Runs, TheDemoNamesTheRankAndTheCure) {
  const Ran ran = paceline({"run", source_dir() / "examples/demo.yaml", "--out", "out"});
  EXPECT_EQ(ran.status, 0) << ran.out;
  EXPECT_EQ(result()["best"], "hsa_no_sdma");
  EXPECT_TRUE(has_text(ran.out, "corruption by rank 2 (planted)"));
}

TEST_F(Runs, APlantedFaultsConditionKeepsItsSpelling) {
  EXPECT_EQ(
      run_file(
          "workload: race\nenv: {FIX: on}\nconfig: {transport: gloo, iterations: 2, simulate_compute: false, "
          "inject: {kind: bit_flip, rank: 1, unless_env: {FIX: on}}}")
          .status,
      0);
}

TEST_F(Runs, AortasSmokeRecipePassesOverRealCollectives) {
  SKIP_WITHOUT_CORPUS();
  const Ran ran = paceline({"run", corpus_dir() / "aorta/example-fsdp-smoke.yaml", "--out", "out"});
  ASSERT_EQ(ran.status, 0) << ran.out;
  const Value all = result();
  EXPECT_EQ(all["trials"], 6);
  EXPECT_EQ(all["baseline"], "baseline-local");
  for (const std::size_t cell : {1, 2}) {
    EXPECT_EQ(all["cases"][cell]["passed"], 2);
    EXPECT_EQ(all["cases"][cell]["speed_ratio"]["from"], "step_time_ms");
  }
}

TEST_F(Runs, LiveOutputComesWhileTheJobRunsAndHidesSecrets) {
  dir_.write("e.yaml", R"yaml(
trials: 2
env: {MY_TOKEN: hunter2hunter2}
timeout: 60s
command: |
  echo "first $PACELINE_TRIAL $MY_TOKEN"; echo oops >&2
  until grep -q "first $PACELINE_TRIAL" paceline.log; do sleep 0.05; done
  printf 'last %s' $PACELINE_TRIAL
)yaml");
  EXPECT_TRUE(wait_for(start({"run", "e.yaml", "--out", "out", "--live-output"})).ok());
  const std::string log = text_of("paceline.log");
  for (const char* text :
       {"==> trials/baseline/2/rank-0.out <==\nfirst 2 **************\n", "\noops\n", "\nlast 1\n"})
    EXPECT_TRUE(has_text(log, text));
  EXPECT_EQ(log.find("first 1"), log.rfind("first 1"));
}

TEST_F(Runs, TheCommandLineSwitchesTheDesignAndKeepsTheFilesOtherKeys) {
  dir_.write("e.yaml", "command: ['true']\ntrials: 2\nmax_trials: 3\ncures: partial\ngive_up_below: 20%");
  const auto stored = [&](const std::string& folder, std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"run", "e.yaml", "--out", folder});
    EXPECT_EQ(paceline(flags).status, 0);
    return text_of(folder + "/experiment.yaml");
  };
  EXPECT_TRUE(
      has_text(stored("a", {"--trials", "auto"}),
               "trials: auto\nmax_trials: 3\ncures: partial\ncombinations: true\ngive_up_below: 0.2\n"));
  EXPECT_TRUE(
      has_text(stored("b", {"--trials", "auto", "--max-trials", "1"}), "max_trials: 1\ncures: partial\n"));
  // It decides the exit status, which `resume` must give again.
  EXPECT_TRUE(has_text(stored("c", {}), "trials: 2\ncures: partial\n"));
}

TEST_F(Runs, ResumeNamesADoorThatItDoesNotHave) {
  run_file("command: ['true']");
  std::string journal = text_of("out/journal.jsonl");
  const std::string door = R"("door":{"name":"paceline")";
  dir_.write("out/journal.jsonl",
             journal.replace(journal.find(door), door.size(), R"("door":{"name":"other")"));
  const Ran ran = paceline({"resume", "out"});
  EXPECT_EQ(ran.status, 2);
  EXPECT_TRUE(has_text(ran.err, "was started by `other`"));
}

}  // namespace
}  // namespace paceline::testing
