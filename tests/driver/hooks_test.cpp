#include <gmock/gmock.h>

#include "base/json.h"
#include "base/lists.h"
#include "driver/runs.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;

class RunsWithHooks : public Runs {
 protected:
  /// What the hooks were given that add their input to the file `calls`.
  std::vector<Value> calls() const {
    const std::string lines = text_of("calls");
    if (lines.empty()) return {};
    return mapped(split(trim(lines), '\n'), [](std::string_view line) { return parse_json(line, "calls"); });
  }

  std::vector<std::string> events() const {
    return mapped(calls(),
                  [](const Value& call) { return call["event"].text() + " " + call["status"].text(); });
  }
};

TEST_F(RunsWithHooks, EachFailureIsToldInOrderAndTheEndComesAfterTheReports) {
  const Ran ran = run_file(R"(
ranks: 2
trials: 4
command: '[ $PACELINE_TRIAL = 2 ] || [ $RANK = 0 ] || kill -SEGV $$'
hooks:
  hang: cat >> calls
  failure: 'sleep 0.3; cat >> calls; echo "$PACELINE_EVENT $PACELINE_CASE $PACELINE_TRIAL" > "$PACELINE_TRIAL_DIR/told"'
  end: [sh, -c, 'cp "$0"/result.json "$0"/report.* . && cat >> calls', {expand: "${PACELINE_RUN_DIR}"}]
)");
  EXPECT_EQ(ran.status, 1) << ran.err;
  ASSERT_THAT(events(), ElementsAre("failure failed", "failure failed", "failure failed", "end finished"));
  const std::vector<Value> told = calls();
  EXPECT_EQ(told[0]["trial"].text() + told[1]["trial"].text() + told[2]["trial"].text(), "134");
  EXPECT_EQ(told[1]["finding"]["kind"].text() + to_json(told[1]["finding"]["ranks"]), "crash[1]");
  EXPECT_EQ(text_of("out/trials/baseline/3/told"), "failure baseline 3\n");
  EXPECT_EQ(told[3]["exit_status"].integer(), 1);
  EXPECT_EQ(told[3]["result"], read_json(dir_ / "result.json"));
  EXPECT_TRUE(fs::exists(dir_ / "report.html"));
}

TEST_F(RunsWithHooks, AJobsWordsNeverBecomeShellText) {
  const std::string words = "$(touch a) `touch b` '\"; touch c";
  paceline({"run", "--out", "out", "--hook",
            R"(failure=printf %s "$PACELINE_SUMMARY" > summary; cat > calls)", "--", "sh", "-c",
            "printf '%s\\n' \"$0\" >&2; exit 4", words});
  EXPECT_TRUE(has_text(text_of("summary"), words));
  EXPECT_TRUE(has_text(calls().at(0)["outcome"]["evidence"].text(), words));
  for (const char* name : {"a", "b", "c"}) EXPECT_FALSE(fs::exists(dir_ / name));
}

TEST_F(RunsWithHooks, AHookThatFailsOrHangsIsOnlyAWarning) {
  Ran ran = run_file("command: 'true'\nhooks: {end: 'echo aside; exit 7'}");
  EXPECT_EQ(ran.status, 0);
  EXPECT_TRUE(has_text(ran.err, "aside\nWarning: the end hook exited with 7"));
  fs::remove_all(dir_ / "out");
  ran = run_file(
      "command: 'false'\n"
      "hooks: {timeout: 1s, failure: 'sleep 100 & echo $! >> pids; wait', end: [no-such-program]}");
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(ran.err, "the failure hook was killed at its time limit of 1 s"));
  EXPECT_TRUE(has_text(ran.err, "the end hook was not called: cannot start no-such-program"));
  EXPECT_TRUE(eventually([&] { return survivors() == 0; }));
}

TEST_F(RunsWithHooks, TheRunGoesOnWhileAHookRuns) {
  // The first trial's hook can end only once the second trial has run.
  const Ran ran = run_file(R"(
trials: 2
command: '[ $PACELINE_TRIAL = 2 ] && touch second'
hooks: {failure: 'until [ -e second ]; do sleep 0.02; done; cat >> calls'}
)");
  EXPECT_THAT(events(), ElementsAre("failure failed")) << ran.err;
}

TEST_F(RunsWithHooks, AnInterruptedRunCallsTheEndHookAndResumeKeepsIt) {
  const pid_t run = start({"run", "--out", "out", "--hook", "failure,end=cat >> calls", "--", "sh", "-c",
                           "[ -e began ] || { touch began; sleep 100; }"});
  ASSERT_TRUE(eventually([&] { return fs::exists(dir_ / "began"); }));
  kill(run, SIGINT);
  EXPECT_EQ(wait_for(run).shell_code(), 128 + SIGINT);
  EXPECT_EQ(paceline({"resume", "out"}).status, 0);
  EXPECT_THAT(events(), ElementsAre("end interrupted", "end finished"));
}

TEST_F(RunsWithHooks, TheEndHookHearsOfARunThatEndsInAnError) {
  const Ran ran = run_file("command: mkdir out/result.json\nhooks: {end: cat >> calls}");
  EXPECT_EQ(ran.status, 3);
  ASSERT_THAT(events(), ElementsAre("end error"));
  EXPECT_TRUE(has_text(calls()[0]["summary"].text(), "result.json"));
}

TEST_F(RunsWithHooks, BadHooksAreRefusedAndARunWithoutAnyStoresNone) {
  const auto refusal_of = [&](const std::string& hook) {
    const Ran ran = paceline({"run", "--hook", hook, "--", "true"});
    return ran.status == 2 ? ran.err : "";
  };
  EXPECT_TRUE(has_text(refusal_of("./page.sh"), "EVENT=COMMAND"));
  EXPECT_TRUE(has_text(refusal_of("hnag=x"), "did you mean \"hang\""));
  EXPECT_TRUE(has_text(refusal_of("end="), "the command is empty"));
  EXPECT_TRUE(has_text(run_file("command: x\nhooks: {ended: x}").err, "e.yaml:2"));
  EXPECT_TRUE(
      has_text(paceline({"run", "--dry-run", "--hook", "hang=./page", "--", "true"}).out, "On hang: "));
  EXPECT_EQ(run_file("command: 'true'").status, 0);
  for (const char* file : {"out/journal.jsonl", "out/trials/baseline/1/job.json"})
    EXPECT_FALSE(contains_any(text_of(file), {"hooks", "hang_warning", "looks_at", "profile"}));
}

}  // namespace
}  // namespace paceline::testing
