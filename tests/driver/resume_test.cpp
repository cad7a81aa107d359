#include <unistd.h>

#include "base/json.h"
#include "driver/runs.h"
#include "stats/random.h"

namespace paceline::testing {
namespace {

class Resume : public Runs {
 protected:
  /// Its first attempt sleeps; once the file `go` exists it passes.
  pid_t start_sleeper() const {
    const pid_t pid = start_file(std::string(kStubbornTree) + "  [ -e go ] || sleep 120\n");
    EXPECT_TRUE(eventually([&] {
      return noted_processes().size() == 4 && has_text(text_of("out/journal.jsonl"), "\"started\"");
    }));
    return pid;
  }

  void expect_one_pass_after_resuming() const {
    dir_.write("go", "");
    EXPECT_EQ(paceline({"resume", "out"}).status, 0);
    EXPECT_EQ(result()["trials"], 1);
    EXPECT_EQ(first_case()["passed"], 1);
    EXPECT_TRUE(fs::exists(dir_ / "out/trials/baseline/1/attempt-1/rank-0.out"));
    EXPECT_EQ(survivors(), 0);
  }

  std::vector<Value> events(const std::string& kind) const {
    std::vector<Value> found;
    const std::string journal = text_of("out/journal.jsonl");
    for (const std::string_view line : split(trim(journal), '\n')) {
      if (Value event = parse_json(line, "journal"); event["event"] == kind)
        found.push_back(std::move(event));
    }
    return found;
  }

  pid_t agent() const {
    return static_cast<pid_t>(parse_integer(events("started").back()["job"].text()).value());
  }
};

TEST_F(Resume, CtrlCStopsEverythingAndCountsNoFailure) {
  const pid_t pid = start_sleeper();
  kill(-pid, SIGINT);
  EXPECT_EQ(wait_for(pid).shell_code(), 130);
  EXPECT_EQ(survivors(), 0);
  EXPECT_EQ(result()["finished"], false);
  EXPECT_EQ(result()["trials"], 0);
  expect_one_pass_after_resuming();
}

TEST_F(Resume, KillingPacelinesWholeGroupLeavesNoOrphan) {
  const pid_t pid = start_sleeper();
  kill(-pid, SIGKILL);
  wait_for(pid);
  EXPECT_TRUE(eventually([&] { return survivors() == 0; }));
  expect_one_pass_after_resuming();
}

TEST_F(Resume, ClearsUpAfterPacelineAndItsAgentDiedTogether) {
  const pid_t pid = start_sleeper();
  kill(pid, SIGSTOP);
  kill(agent(), SIGKILL);
  kill(pid, SIGKILL);
  wait_for(pid);
  expect_one_pass_after_resuming();
}

TEST_F(Resume, AKilledAgentIsRetriedAndLeavesNoOrphan) {
  const pid_t pid = start_sleeper();
  const pid_t first = agent();
  kill(first, SIGSTOP);
  dir_.write("go", "");
  kill(first, SIGKILL);
  EXPECT_TRUE(wait_for(pid).ok());
  EXPECT_EQ(events("started").size(), 2U);
  EXPECT_EQ(survivors(), 0);
}

TEST_F(Resume, TwoRunsCannotWriteOneFolder) {
  const pid_t pid = start_sleeper();
  for (const Ran& second : {paceline({"run", "e.yaml", "--out", "out"}), paceline({"resume", "out"})}) {
    EXPECT_EQ(second.status, 2);
    EXPECT_TRUE(has_text(second.err, "another Paceline is running"));
  }
  kill(pid, SIGTERM);
  wait_for(pid);
}

constexpr const char* kTriage = R"(
command: 'sleep 0.01; [ "$A$B" = 11 ] || [ $((PACELINE_TRIAL_SEED % 2)) = 0 ]'
trials: auto
seed: 3
confound_threshold: 100
cases: [{name: baseline}, {name: a, env: {A: 1}}, {name: b, env: {B: 1}}, {name: c, env: {C: 1}}]
)";

TEST_F(Resume, KillsAtAnyMomentChangeNothingInTheEnd) {
  const auto trials = [&] {
    std::string text;
    for (const Value& event : events("ended"))
      text += event["case"].text() + event["number"].text() + event["outcome"]["status"].text() + " ";
    return text;
  };
  ASSERT_EQ(run_file(kTriage).status, 0);
  const std::string undisturbed = trials();
  fs::remove_all(dir_ / "out");

  stats::Random random(1);
  pid_t pid = start_file(kTriage);
  ASSERT_TRUE(eventually([&] { return fs::exists(dir_ / "out/experiment.yaml"); }));
  for (int kills = 0; kills < 25; ++kills) {
    usleep(random.below(50'000));
    kill(pid, SIGKILL);
    wait_for(pid);
    pid = start({"resume", "out"});
  }
  EXPECT_TRUE(wait_for(pid).ok()) << text_of("paceline.log");
  EXPECT_EQ(trials(), undisturbed);
  EXPECT_EQ(result()["best"], "a+b");
}

TEST_F(Resume, ATrialThatEndedUnnoticedIsNotRunAgain) {
  ASSERT_EQ(run_file("command: echo x >> runs\ntrials: 2").status, 0);
  const std::string whole = text_of("out/result.json");
  fs::resize_file(dir_ / "out/journal.jsonl", fs::file_size(dir_ / "out/journal.jsonl") - 20);
  for (const char* name : {"result.json", "report.md", "experiment.yaml"}) fs::remove(dir_ / "out" / name);
  EXPECT_EQ(paceline({"resume", "out"}).status, 0);
  EXPECT_EQ(text_of("runs"), "x\nx\n");
  EXPECT_EQ(text_of("out/result.json"), whole);
  EXPECT_TRUE(has_text(text_of("out/experiment.yaml"), "trials: 2"));
}

TEST_F(Resume, ADamagedJournalIsRefusedAndLeftAlone) {
  ASSERT_EQ(run_file("command: [\"true\"]").status, 0);
  std::string journal = text_of("out/journal.jsonl");
  journal[journal.find('\n') + 1] = '?';
  dir_.write("out/journal.jsonl", journal);
  const Ran ran = paceline({"resume", "out"});
  EXPECT_EQ(ran.status, 2);
  EXPECT_TRUE(has_text(ran.err, "journal.jsonl:2: not valid JSON"));
  EXPECT_EQ(text_of("out/journal.jsonl"), journal);
}

TEST_F(Resume, TheAdviceForADamagedJournalFinishesTheRun) {
  const auto damage = [&](const std::string& line) {
    fs::remove_all(dir_ / "out");
    EXPECT_EQ(run_file("command: [\"true\"]\ntrials: 3").status, 0);
    EXPECT_EQ(run({"sed", "-i", line + "s/^./?/", dir_ / "out/journal.jsonl"}).status, 0);
    const Ran ran = paceline({"resume", "out"});
    EXPECT_TRUE(has_text(paceline({"report", "out"}).err, ran.err.substr(ran.err.find('\n'))));
    const std::string path =
        paceline_program().parent_path().string() + ":" + environment_variable("PATH").value();
    const Ran followed =
        run({"bash", "-ec", ran.err.substr(ran.err.find("\n  "))}, {{"PATH", path}}, dir_.path());
    EXPECT_EQ(followed.status, 0) << ran.err << followed.err;
  };
  for (const char* line : {"2", "3", "4", "6"}) {
    damage(line);
    EXPECT_EQ(events("ended").size(), 3U) << line;
    EXPECT_EQ(first_case()["passed"], 3) << line;
    EXPECT_TRUE(fs::exists(dir_ / "out/journal.jsonl.damaged"));
  }
  damage("1");
  EXPECT_TRUE(fs::exists(dir_ / "paceline-runs"));
}

TEST_F(Resume, IsNotAdvisedWhenTheFolderWasDeleted) {
  for (const char* victim : {"out", "out/journal.jsonl"}) {
    fs::remove_all(dir_ / "out");
    const Ran ran = run_file(std::string("trials: 2\ncommand: sleep 0.1; rm -r ") + victim);
    EXPECT_EQ(ran.status, 3);
    EXPECT_TRUE(has_text(ran.err, "was deleted or moved during the run"));
    EXPECT_FALSE(has_text(ran.out + ran.err, "resume"));
  }
}

}  // namespace
}  // namespace paceline::testing
