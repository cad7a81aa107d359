// The run loop on a fake backend: no process is started, and no test waits for a clock.

#include "engine/run_loop.h"

#include <gmock/gmock.h>

#include <csignal>

#include "base/documents/yaml.h"
#include "engine/fake_backend.h"
#include "engine/run_folder.h"
#include "experiment/experiment_file.h"
#include "support/expectations.h"
#include "support/places.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;

Attempt lost_node(int runs = 1) {
  return {.runs = runs, .end = {.error = "a node was lost", .worth_retrying = true}};
}
Attempt endless() { return {.runs = Attempt::kForEver}; }

/// Thrown through the loop, it leaves the run's folder as `kill -9` would.
struct Killed {};

class RunLoop : public ::testing::Test, private engine::Observer {
 protected:
  /// The loop's handlers must not outlast the test.
  void TearDown() override {
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(number, SIG_DFL);
  }

  /// `keys` are those of an experiment.yaml. Returns the signal that interrupted the run.
  int start(const std::string& keys = "cases: [{name: a}]") {
    const Value document = parse_yaml("command: [never-run]\n" + keys, "e.yaml");
    engine::Journal journal =
        engine::Journal::create(dir_.path(), read_experiment(Field(document, "e.yaml"), {}));
    return engine::run_to_end(journal, backend_, *this);
  }

  int resume() {
    engine::Journal journal = engine::Journal::reopen(dir_.path());
    return engine::run_to_end(journal, backend_, *this);
  }

  void die_before_wait(int number) {
    backend_.before_wait[number] = [] { throw Killed{}; };
  }
  void interrupt_before_wait(int number, int signal = SIGINT) {
    backend_.before_wait[number] = [signal] { std::raise(signal); };
  }

  /// The trials as the journal on disk has them, in the order in which they were planned.
  std::vector<engine::Trial> trials() const { return engine::read_run(dir_.path()).state.trials(); }

  std::vector<std::string> statuses() const {
    std::vector<std::string> names;
    for (const engine::Trial& trial : trials())
      names.emplace_back(trial.outcome ? name_of(trial.outcome->status) : "open");
    return names;
  }

  TempDir dir_;
  FakeBackend backend_;
  std::string said_;

 private:
  void say(const std::string& message) override { said_ += message + "\n"; }
};

TEST_F(RunLoop, ALostNodeIsTriedAgainBeforeOtherTrialsAndCountsOnce) {
  backend_.scripts["a #1"] = {lost_node()};
  EXPECT_EQ(start("trials: 2\ncases: [{name: a}]"), 0);
  EXPECT_THAT(backend_.events,
              ElementsAre("submit a #1", "end a #1", "submit a #1", "end a #1", "submit a #2", "end a #2"));
  EXPECT_THAT(statuses(), ElementsAre("passed", "passed"));
  EXPECT_EQ(trials()[0].attempts, 2);
  EXPECT_EQ(said_, "a #1: a node was lost; trying again\n");
  EXPECT_TRUE(has_text(read_file(dir_ / "trials/a/1/attempt-1/job.json"), backend_.job_ids[0]));
  EXPECT_TRUE(has_text(read_file(dir_ / "trials/a/1/job.json"), backend_.job_ids[1]));
}

TEST_F(RunLoop, TheThirdLostNodeMakesTheTrialAnErrorAndTheNextTrialHasItsOwnRetries) {
  backend_.scripts["a #1"] = {lost_node(), lost_node(), lost_node(), {}};
  backend_.scripts["a #2"] = {lost_node(), lost_node()};
  start("trials: 2\ncases: [{name: a}]");
  ASSERT_THAT(statuses(), ElementsAre("error", "passed"));
  EXPECT_EQ(trials()[0].attempts, 3);
  EXPECT_EQ(trials()[0].outcome->cause, Cause::kNodeFailure);
}

TEST_F(RunLoop, AFreeRetryIsNotCounted) {
  Attempt free = lost_node();
  free.end.retry_is_free = true;
  backend_.scripts["a #1"] = {free, lost_node(), free, lost_node(), free};
  start();
  EXPECT_THAT(statuses(), ElementsAre("passed"));
  EXPECT_EQ(trials()[0].attempts, 6);
}

TEST_F(RunLoop, NeitherAFailureNorARefusedJobIsTriedAgain) {
  backend_.scripts["a #1"] = {{.exit_code = 1}};
  backend_.scripts["a #2"] = {{.end = {.error = "no such image"}}};
  start("trials: 2\ncases: [{name: a}]");
  EXPECT_THAT(statuses(), ElementsAre("failed", "error"));
  EXPECT_EQ(backend_.job_ids.size(), 2U);
}

TEST_F(RunLoop, AFullDiskStopsTheRunAndItsTrialRunsAgainOnResume) {
  backend_.scripts["a #1"] = {{.exit_code = 1, .storage_error = "No space left on device"}};
  EXPECT_THROW(start(), RunError);
  EXPECT_THAT(statuses(), ElementsAre("open"));
  resume();
  EXPECT_THAT(statuses(), ElementsAre("passed"));
}

TEST_F(RunLoop, RunningJobsAreAdoptedAndJudgedButNotSubmittedAgain) {
  backend_.room = 2;
  backend_.scripts["a #2"] = {{.runs = 3, .exit_code = 1}};
  backend_.scripts["a #3"] = {{.runs = 4}};
  die_before_wait(2);
  EXPECT_THROW(start("trials: 4\ncases: [{name: a}]"), Killed);
  backend_.events.clear();
  resume();
  EXPECT_THAT(backend_.events, ElementsAre("adopt a #2 as job-2", "adopt a #3 as job-3", "end a #2",
                                           "submit a #4", "end a #4", "end a #3"));
  EXPECT_THAT(statuses(), ElementsAre("passed", "failed", "passed", "passed"));
}

TEST_F(RunLoop, AJobThatDiedWithPacelineRunsAgainUnderANewId) {
  die_before_wait(1);
  EXPECT_THROW(start(), Killed);
  backend_.lose_jobs();
  resume();
  EXPECT_THAT(backend_.events, ElementsAre("submit a #1", "submit a #1", "end a #1"));
  EXPECT_NE(backend_.job_ids[0], backend_.job_ids[1]);
  EXPECT_THAT(statuses(), ElementsAre("passed"));
}

TEST_F(RunLoop, AJobThatTheJournalNeverNotedIsAdoptedAndItsIdIsNotUsedAgain) {
  backend_.scripts["a #1"] = {lost_node()};
  backend_.after_submit = [](const Job&) { throw Killed{}; };
  EXPECT_THROW(start(), Killed);
  backend_.after_submit = nullptr;
  resume();
  ASSERT_THAT(backend_.events,
              ElementsAre("submit a #1", "adopt a #1", "end a #1", "submit a #1", "end a #1"));
  EXPECT_NE(backend_.job_ids[0], backend_.job_ids[1]);
}

TEST_F(RunLoop, AnUnnotedRetryIsNotAdoptedByTheHandleOfTheAttemptBeforeIt) {
  backend_.scripts["a #1"] = {lost_node()};
  backend_.after_submit = [](const Job& job) {
    if (job.id.ends_with("-2")) throw Killed{};
  };
  EXPECT_THROW(start(), Killed);
  backend_.events.clear();
  resume();
  EXPECT_THAT(backend_.events, ElementsAre("adopt a #1", "end a #1"));
}

TEST_F(RunLoop, AnAdoptedJobThatMetAFullDiskRunsAgain) {
  backend_.scripts["a #1"] = {{.exit_code = 1, .storage_error = "No space left on device"}};
  die_before_wait(1);
  EXPECT_THROW(start(), Killed);
  resume();
  EXPECT_THAT(statuses(), ElementsAre("passed"));
  EXPECT_EQ(trials()[0].attempts, 2);
}

TEST_F(RunLoop, ACaseWaitsForTheEndOfAnotherEvenWhenThereIsRoom) {
  backend_.room = 3;
  backend_.scripts["b #1"] = {{.runs = 2, .exit_code = 1}};
  start("cases: [{name: a, depends: {start_after_end: b}}, {name: b, trials: 2}, {name: c}]");
  EXPECT_THAT(backend_.events, ElementsAre("submit b #1", "submit c #1", "end c #1", "end b #1",
                                           "submit b #2", "end b #2", "submit a #1", "end a #1"));
}

TEST_F(RunLoop, ACaseWaitsUntilAnotherHasLeftTheQueue) {
  backend_.room = 2;
  backend_.scripts["a #1"] = {{.queued = 3, .runs = 5}};
  backend_.before_wait[3] = [&] { EXPECT_THAT(backend_.events, ElementsAre("submit a #1")); };
  start("cases: [{name: a}, {name: b, depends: {start_after_start: a}}]");
  EXPECT_THAT(backend_.events, ElementsAre("submit a #1", "submit b #1", "end b #1", "end a #1"));
}

constexpr const char* kNoise = "cases: [{name: a}, {name: noise, trials: 3, depends: {stop_after_end: a}}]";

TEST_F(RunLoop, BackgroundLoadIsStoppedWhenItsCaseEndsAndHasPassed) {
  backend_.room = 2;
  backend_.scripts["noise #1"] = {endless()};
  start(kNoise);
  EXPECT_THAT(backend_.events,
              ElementsAre("submit a #1", "submit noise #1", "end a #1", "cancel noise #1", "end noise #1"));
  EXPECT_THAT(statuses(), ElementsAre("passed", "passed"));
}

TEST_F(RunLoop, AJobThatEndsBeforeItsStopArrivesIsJudgedByWhatItDid) {
  backend_.room = 2;
  backend_.scripts["noise #1"] = {{.runs = 2, .exit_code = 1, .outruns_cancel = true}};
  start(kNoise);
  EXPECT_THAT(backend_.events, ::testing::Contains("cancel noise #1"));
  EXPECT_THAT(statuses(), ElementsAre("passed", "failed"));
}

TEST_F(RunLoop, BackgroundLoadThatWaitsForARetryIsNotStartedOnceItsCaseHasEnded) {
  backend_.room = 2;
  backend_.scripts["noise #1"] = {lost_node(), endless()};
  start(kNoise);
  EXPECT_THAT(backend_.events, ElementsAre("submit a #1", "submit noise #1", "end a #1", "end noise #1"));
  EXPECT_THAT(statuses(), ElementsAre("passed", "passed"));
}

TEST_F(RunLoop, AStopThatWasDueWhenPacelineDiedIsMadeOnResume) {
  backend_.room = 2;
  backend_.scripts["noise #1"] = {{.runs = Attempt::kForEver, .outruns_cancel = true}};
  die_before_wait(2);
  EXPECT_THROW(start(kNoise), Killed);
  backend_.lose_jobs();
  resume();
  EXPECT_EQ(backend_.job_ids.size(), 2U);
  EXPECT_THAT(statuses(), ElementsAre("passed", "passed"));
}

TEST_F(RunLoop, StoppedBackgroundLoadWhoseFilesWereCutIsNotStartedAgain) {
  backend_.room = 2;
  backend_.scripts["noise #1"] = {{.runs = Attempt::kForEver, .storage_error = "No space left on device"},
                                  endless()};
  die_before_wait(1);
  EXPECT_THROW(start(kNoise), Killed);
  resume();
  EXPECT_EQ(backend_.job_ids.size(), 2U);
  EXPECT_THAT(statuses(), ElementsAre("passed", "passed"));
}

TEST_F(RunLoop, TheFirstFailureStopsItsNeighboursBeforeAnythingElseStarts) {
  backend_.room = 2;
  backend_.scripts["a #1"] = {{.exit_code = 1}};
  backend_.scripts["b #1"] = {endless()};
  start("stop_on_failure: true\ncases: [{name: a}, {name: b}, {name: c}]");
  EXPECT_THAT(backend_.events,
              ElementsAre("submit a #1", "submit b #1", "end a #1", "cancel b #1", "end b #1"));
  ASSERT_THAT(statuses(), ElementsAre("failed", "error"));
  EXPECT_TRUE(has_text(trials()[1].outcome->evidence, "another case did not pass"));
}

TEST_F(RunLoop, ASignalCancelsEachJobOnceAndTheyRunAgainOnResume) {
  backend_.room = 2;
  backend_.scripts = {{"a #1", {endless()}}, {"a #2", {endless()}}};
  interrupt_before_wait(2, SIGTERM);
  EXPECT_EQ(start("trials: 3\ncases: [{name: a}]"), SIGTERM);
  EXPECT_THAT(backend_.events, ElementsAre("submit a #1", "submit a #2", "cancel a #1", "cancel a #2",
                                           "end a #1", "end a #2"));
  EXPECT_THAT(statuses(), ElementsAre("open", "open"));
  EXPECT_EQ(resume(), 0);
  EXPECT_THAT(statuses(), ElementsAre("passed", "passed", "passed"));
}

TEST_F(RunLoop, AJobThatEndsByItselfDuringAnInterruptionIsCounted) {
  backend_.scripts["a #1"] = {{.runs = 3, .exit_code = 1, .outruns_cancel = true}};
  interrupt_before_wait(1);
  EXPECT_EQ(start("trials: 2\ncases: [{name: a}]"), SIGINT);
  EXPECT_THAT(backend_.events, ElementsAre("submit a #1", "cancel a #1", "end a #1"));
  EXPECT_THAT(statuses(), ElementsAre("failed"));
}

TEST_F(RunLoop, ANodeThatIsLostDuringAnInterruptionIsNeitherRetriedNorCounted) {
  backend_.scripts["a #1"] = {lost_node()};
  interrupt_before_wait(1);
  EXPECT_EQ(start(), SIGINT);
  EXPECT_THAT(backend_.events, ElementsAre("submit a #1", "end a #1"));
  EXPECT_THAT(statuses(), ElementsAre("open"));
}

}  // namespace
}  // namespace paceline::testing
