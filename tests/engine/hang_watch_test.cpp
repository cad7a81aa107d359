// The watch on a scripted backend and a made-up clock.

#include "engine/hang_watch.h"

#include <gmock/gmock.h>

#include "engine/fake_backend.h"
#include "support/places.h"

namespace paceline::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// A StallingBackend has one job that waits, and whose nodes answer a look only when they are told to.
class StallingBackend : public FakeBackend {
 public:
  std::optional<trace::LiveProgress> progress(const std::string& /*job_id*/) override { return shown; }
  LookAnswers look(const std::string& /*job_id*/, const LookRequest& /*request*/) override {
    was_asked = true;
    return {.is_whole = answers};
  }

  trace::LiveProgress shown{.processes = 2, .count = 1, .waiting = true};
  bool answers = true;
  bool was_asked = false;
};

class WatchForHangs : public ::testing::Test {
 protected:
  void begin(const JobSpec& spec) { watch_.emplace(spec, "job", dir_.path()); }

  /// Lets time pass until the job must stop, and lists the news.
  std::vector<std::string> after(double seconds) {
    std::vector<std::string> told;
    for (const double end = now_ + seconds; now_ < end;) {
      const engine::HangNews news = watch_->poll(backend_, now_ += 0.1);
      if (news.moved_after) told.emplace_back("moved");
      if (news.stall) told.emplace_back("stall");
      if (!news.must_stop) continue;
      told.emplace_back("stop");
      break;
    }
    return told;
  }

  TempDir dir_;
  StallingBackend backend_;
  std::optional<engine::HangWatch> watch_;
  double now_ = 1000;
};

TEST_F(WatchForHangs, AJobIsStoppedOnlyOnceEveryNodeHasLooked) {
  begin({.hang_timeout = 10});
  backend_.answers = false;
  EXPECT_THAT(after(9), IsEmpty());
  EXPECT_FALSE(backend_.was_asked);
  EXPECT_THAT(after(8), IsEmpty());
  backend_.answers = true;
  EXPECT_THAT(after(0.2), ElementsAre("stop"));
}

TEST_F(WatchForHangs, ANodeThatNeverAnswersDoesNotSaveTheJob) {
  begin({.hang_timeout = 10});
  backend_.answers = false;
  EXPECT_THAT(after(30), ElementsAre("stop"));
}

TEST_F(WatchForHangs, AJobThatMovesDuringTheLookIsSpared) {
  begin({.hang_timeout = 10});
  backend_.answers = false;
  EXPECT_THAT(after(14), IsEmpty());
  ASSERT_TRUE(backend_.was_asked);
  ++backend_.shown.count;
  EXPECT_THAT(after(2), IsEmpty());
  backend_.answers = true;
  EXPECT_THAT(after(5), IsEmpty());
}

TEST_F(WatchForHangs, EachStallIsReportedOnceEvenAcrossAResumeAndTheLastIsStopped) {
  const JobSpec spec{.hang_timeout = 100, .hang_warning = 10};
  begin(spec);
  EXPECT_THAT(after(50), ElementsAre("stall"));
  EXPECT_FALSE(engine::find_hang_report(dir_.path()).value().moved_again);
  begin(spec);
  EXPECT_THAT(after(50), IsEmpty());
  ++backend_.shown.count;
  EXPECT_THAT(after(5), ElementsAre("moved"));
  EXPECT_TRUE(engine::find_hang_report(dir_.path()).value().moved_again);
  EXPECT_THAT(after(200), ElementsAre("stall", "stop"));
  EXPECT_EQ(engine::find_hang_report(dir_.path()).value().stalls, 2);
}

TEST_F(WatchForHangs, RanksThatConnectOrDoNotWaitGetNoWarning) {
  begin({.hang_warning = 5});
  backend_.shown.waiting = false;
  EXPECT_THAT(after(100), IsEmpty());
  backend_.shown = {.processes = 2, .count = 1, .waiting = true, .connecting = true};
  EXPECT_THAT(after(55), IsEmpty());
  EXPECT_THAT(after(10), ElementsAre("stall"));
}

}  // namespace
}  // namespace paceline::testing
