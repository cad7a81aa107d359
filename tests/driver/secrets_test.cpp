// Every secret here holds "planted", which must then be in no file.
#include "driver/runs.h"

namespace paceline::testing {
namespace {

class Secrets : public Runs {
 protected:
  std::string leaks(const std::string& folder) const {
    return run({"grep", "-r", "planted", dir_ / folder}).out;
  }

  /// Unpacks the run's bundle into bundle/.
  Ran bundle(const Environment& variables) const {
    fs::remove_all(dir_ / "bundle");
    fs::remove(dir_ / "b.tar.gz");
    const Ran ran = paceline({"bundle", "out", "-o", "b.tar.gz"}, variables);
    make_directories(dir_ / "bundle");
    EXPECT_EQ(run({"tar", "xf", "b.tar.gz", "-C", "bundle", "--strip-components=1"}, {}, dir_.path()).status,
              0);
    return ran;
  }

  /// The job prints its secret in two writes, and then waits for the file `go`.
  void kill_paceline_and_its_agent() const {
    dir_.write("e.yaml", R"yaml(
env: {DB: {secret: PLAIN}}
command: |
  printf 'is %s' "${DB:0:8}"; sleep 0.1; echo "${DB:8} end"
  echo $PPID > pids
  until [ -e go ]; do sleep 0.02; done
)yaml");
    const Descriptor log = open_to_write(dir_ / "paceline.log");
    const pid_t pid = spawn({.arguments = {paceline_program(), "run", "e.yaml", "--out", "out"},
                             .environment = exported_,
                             .directory = dir_.path(),
                             .output = log.get(),
                             .errors = log.get(),
                             .dies_with_parent = true});
    ASSERT_TRUE(
        eventually([&] { return has_text(text_of(output_), "end") && noted_processes().size() == 1; }));
    kill(pid, SIGSTOP);
    kill(noted_processes()[0], SIGKILL);
    kill(pid, SIGKILL);
    wait_for(pid);
    dir_.write("go", "");
  }

  const Environment exported_ = {{"PLAIN", "planted-value"}};
  const std::string output_ = "out/trials/baseline/1/rank-0.out";
};

TEST_F(Secrets, NeverReachTheDiskSoAKillLeavesNone) {
  kill_paceline_and_its_agent();
  EXPECT_EQ(text_of(output_), "is ************* end\n");
  EXPECT_EQ(paceline({"resume", "out"}, exported_).status, 0);
  EXPECT_TRUE(fs::exists(dir_ / "out/trials/baseline/1/attempt-1/rank-0.out"));
  EXPECT_EQ(leaks("out"), "");
}

TEST_F(Secrets, ThatAnOlderAgentLeftAreKeptOutOfBundlesAndMaskedOnResuming) {
  kill_paceline_and_its_agent();
  dir_.write(output_, "is planted-value\n");
  bundle({});
  EXPECT_EQ(leaks("bundle"), "");
  EXPECT_EQ(paceline({"resume", "out"}, exported_).status, 0);
  EXPECT_EQ(leaks("out"), "");
}

TEST_F(Secrets, AreMaskedWhereAPassRuleQuotesTheJobsOwnFile) {
  dir_.write("e.yaml", R"yaml(
env: {DB: {secret: PLAIN}}
command: echo "refused $DB" > "$PACELINE_TRIAL_DIR/own.txt"
pass: {forbid: [{line: refused, file: own.txt}]}
)yaml");
  EXPECT_EQ(paceline({"run", "e.yaml", "--out", "out"}, exported_).status, 1);
  EXPECT_TRUE(has_text(text_of("out/result.json"), "the pass rule forbids: refused *************"));
  fs::remove(dir_ / "out/trials/baseline/1/own.txt");
  EXPECT_EQ(leaks("out"), "");
}

TEST_F(Secrets, AreMaskedBeforeAQuotedLineIsCut) {
  dir_.write("e.yaml", R"yaml(
env: {DB: {secret: PLAIN}}
command: (printf refused; for i in $(seq 100); do printf %s "$DB"; done; echo) > "$PACELINE_TRIAL_DIR/own.txt"
pass: {forbid: [{line: refused, file: own.txt}]}
)yaml");
  EXPECT_EQ(paceline({"run", "e.yaml", "--out", "out"}, exported_).status, 1);
  const std::string evidence = first_case()["causes"][0]["evidence"].text();
  const std::string quoted = evidence.substr(evidence.find("refused*") + std::string_view("refused").size());
  EXPECT_LT(quoted.size(), 1000U);
  EXPECT_EQ(quoted.find_first_not_of("*. "), std::string::npos) << quoted;
}

TEST_F(Secrets, WithHarmlessNamesLeaveABundle) {
  run_file("env: {GPU_DB: {secret: PLAIN}}\ncommand: echo $GPU_DB | tee $PACELINE_TRIAL_DIR/notes.txt",
           exported_);
  bundle(exported_);
  EXPECT_EQ(text_of("bundle/trials/baseline/1/notes.txt"), "*************\n");
  EXPECT_EQ(leaks("bundle"), "");

  const Ran ran = bundle({});
  EXPECT_EQ(leaks("bundle"), "");
  EXPECT_TRUE(has_text(ran.err, "Left out trials/baseline/1/notes.txt: it may hold the secret PLAIN"));
  EXPECT_TRUE(has_text(ran.err, "The secret PLAIN is not exported"));
  EXPECT_EQ(text_of("bundle/trials/baseline/1/rank-0.out"), "*************\n");
  EXPECT_TRUE(has_text(text_of("bundle/experiment.yaml"), "PLAIN"));
}

TEST_F(Secrets, ADeclaredUrlIsMaskedWhole) {
  run_file("env: {DB: {secret: PLAIN}}\ncommand: echo $DB", {{"PLAIN", "pg://a:b@planted"}});
  EXPECT_EQ(text_of(output_), "****************\n");
}

TEST_F(Secrets, StayOutOfANodesRecord) {
  run_file("env: {A: {secret: NCCL_X}, B: {shell: '${NONE:?$A}'}}\ncommand: [ls]",
           {{"NCCL_X", "planted-value"}, {"TORCH_HUB", "https://ada:planted@hub"}});
  EXPECT_TRUE(has_text(text_of("out/trials/baseline/1/node-0.json"), "https://ada:*******@hub"));
  EXPECT_EQ(leaks("out"), "");
}

TEST_F(Secrets, AUrlsPasswordReachesTheJobButNoFile) {
  const std::string yaml = R"yaml(
params: {host: db}
env:
  WHOLE: postgres://ada:planted-1@db/x
  FILLED: postgres://ada:planted-2@{host}/$x
  EXPANDED: {shell: "http://ada:planted-3@$(echo h)"}
command: echo $WHOLE $FILLED $EXPANDED | tee seen; echo "${WHOLE:15:9}"; exit 1
)yaml";
  const std::string wanted =
      "postgres://ada:planted-1@db/x postgres://ada:planted-2@db/$x http://ada:planted-3@h\n";
  const Ran ran = run_file(yaml);
  EXPECT_EQ(text_of("seen"), wanted);
  EXPECT_EQ(leaks("out"), "");
  EXPECT_FALSE(has_text(ran.out + ran.err + paceline({"run", "e.yaml", "--dry-run"}).out, "planted"));
  EXPECT_TRUE(has_text(ran.err, "FILLED_PASSWORD is taken for a secret"));

  EXPECT_TRUE(has_text(paceline({"resume", "out"}).err, "needs the secret WHOLE"));
  fs::remove(dir_ / "seen");
  paceline({"run", "out/experiment.yaml", "--out", "again"}, {{"WHOLE", "postgres://ada:planted-1@db/x"},
                                                              {"FILLED_PASSWORD", "planted-2"},
                                                              {"EXPANDED_PASSWORD", "planted-3"}});
  EXPECT_EQ(text_of("seen"), wanted);
}

TEST_F(Secrets, AUrlsPasswordThatIsAWordOrANumberChangesNoResult) {
  const Ran ran = run_file(R"yaml(
params: {host: db}
env: {WHOLE: "mysql://root:123456@db/x", FILLED: "pg://ada:tokens@{host}"}
command: |
  echo "performance: 41234567 tokens_per_s"
  echo "Done postgres $WHOLE $FILLED $INHERITED" | tee $PACELINE_TRIAL_DIR/notes.txt
detectors: {patterns: [{id: end, regex: '^Done postgres mysql://root:.*@db/x', required_for_pass: true}]}
)yaml",
                           {{"INHERITED", "postgres://postgres:postgres@db"}});
  const std::string line =
      "Done postgres mysql://root:******@db/x pg://ada:******@db postgres://postgres:********@db\n";
  const std::string output = "performance: 41234567 tokens_per_s\n" + line;
  EXPECT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(text_of(output_), output);

  const Environment exported = {{"WHOLE", "mysql://root:123456@db/x"},
                                {"FILLED_PASSWORD", "tokens"},
                                {"INHERITED", "postgres://postgres:postgres@db"}};
  EXPECT_EQ(paceline({"run", "out/experiment.yaml", "--out", "again"}, exported).status, 0);
  EXPECT_EQ(text_of("again/trials/baseline/1/rank-0.out"), output);
  bundle(exported);
  EXPECT_EQ(text_of("bundle/trials/baseline/1/rank-0.out"), output);
  EXPECT_EQ(text_of("bundle/trials/baseline/1/notes.txt"), line);
}

TEST_F(Secrets, AUrlThatIsPutTogetherOnTheNodeOrSignedIsMaskedToo) {
  const Ran ran = run_file(R"yaml(
env:
  A: {expand: "postgres://u:${PW}@h/db"}
  B: {shell: "https://h/?token=$(echo $PW)x"}
  C: https://h/c?sv=1&sig=planted
command: echo "cannot reach $A $B $C" >&2; exit 1
)yaml",
                           {{"PW", "planted"}});
  EXPECT_TRUE(has_text(ran.out, "cannot reach postgres://u:*******@h/db"));
  EXPECT_FALSE(has_text(ran.out + ran.err, "planted"));
  EXPECT_EQ(leaks("out"), "");
}

TEST_F(Secrets, AUrlsPasswordNamesNoCaseAndIsWarnedOfWhereItIsStored) {
  paceline({"run", "--out", "out", "--try", "P=http://a:planted@h", "--trials", "1", "--", "true"});
  EXPECT_EQ(result()["cases"][1]["name"], "P=http://a:***@h");
  EXPECT_EQ(leaks("out"), "");
  EXPECT_TRUE(has_text(paceline({"run", "--dry-run", "--", "echo", "http://a:planted@h"}).err,
                       "a URL's password is stored"));
  fs::remove_all(dir_ / "out");
  for (const std::string goal : {"", "goal: {minimize: wall_time_s}"}) {
    const Ran swept = run_file("command: [ls]\nsweep: {PROXY: ['http://a:planted@h', b]}\n" + goal);
    EXPECT_EQ(swept.status, 2);
    EXPECT_TRUE(has_text(swept.err, "a value of PROXY has a URL's password"));
  }
}

TEST_F(Secrets, ARunOfTheFirstReleaseResumesWithItsPasswordAndDoesNotRepeatIt) {
  // That release stored such a value as it stored any other.
  run_file("env: {DB: MARK}\ncommand: echo $DB | tee seen $PACELINE_TRIAL_DIR/notes.txt");
  std::string opening(split(text_of("out/journal.jsonl"), '\n').front());
  opening.replace(opening.find("MARK"), 4, "http://a:planted@h");
  fs::remove_all(dir_ / "out");
  dir_.write("out/journal.jsonl", opening + "\n");
  EXPECT_EQ(paceline({"resume", "out"}).status, 0);
  EXPECT_EQ(text_of("seen"), "http://a:planted@h\n");
  EXPECT_FALSE(has_text(bundle({}).err, "secret DB"));
  EXPECT_EQ(text_of("bundle/trials/baseline/1/notes.txt"), "http://a:*******@h\n");
  EXPECT_EQ(leaks("bundle"), "");
  fs::remove(dir_ / "out/journal.jsonl");
  fs::remove(dir_ / "out/trials/baseline/1/notes.txt");
  EXPECT_EQ(leaks("out"), "");
}

TEST_F(Secrets, AUrlsPasswordStaysOutOfAortasFiles) {
  dir_.write("r.yaml",
             "schema_version: 1\nmode: probe\ntrials: 1\nmitigation_axis: [proxy]\ndiagnostic_axis: [none]\n"
             "env_passthrough_mode: file\n");
  dir_.write("m.json", R"({"version": 1, "mitigations": {"proxy": {"PROXY": "http://a:planted@h"}}})");
  const Ran ran = paceline({"aorta", "probe", "--recipe", "r.yaml", "--mitigations-file", "m.json",
                            "--output", "out", "--", "sh", "-c", "echo $PROXY | tee seen"});
  EXPECT_EQ(text_of("seen"), "http://a:planted@h\n") << ran.err;
  EXPECT_EQ(leaks("out"), "");
}

}  // namespace
}  // namespace paceline::testing
