#include <gmock/gmock.h>

#include "trace/jobs.h"

namespace paceline::trace {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using enum OperationKind;

TEST(Hang, FollowsWaitsAcrossCommunicatorsWhateverTheTraceSees) {
  for (const Timing timing : {Timing::kBlocking, Timing::kDevice, Timing::kEnqueue}) {
    SimulatedJob job = warm_job({.ranks = 6, .ranks_per_host = 2, .timing = timing});
    job.stall(5);
    job.collective(job.group({4, 5}));
    job.message(kWorld, 4, 3);
    job.collective(job.group({1, 2, 3}));
    job.collective(job.group({0, 1}));
    const Diagnosis diagnosis = of(terminated(job));
    ASSERT_EQ(verdict(diagnosis), "hang by rank 5");
    EXPECT_THAT(diagnosis.findings[0].hosts, ElementsAre("node2"));
    EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("its last was all_reduce #4 on world"));
  }
}

TEST(Hang, OfALiveJobNeedsALongWaitForARankThatIsNotAtWork) {
  const auto live = [](Nanoseconds earlier_pause, Nanoseconds wait, const DiagnoseOptions& options = {}) {
    SimulatedJob job = warm_job();
    run_steps(job, 1, earlier_pause);
    job.stall(2);
    job.collective();
    return of(job.finish(Fate::kRunning, 0, wait), options);
  };
  EXPECT_EQ(verdict(live(0, 61 * kSecond)), "hang by rank 2");
  EXPECT_EQ(verdict(live(50 * kSecond, 70 * kSecond)), "");
  EXPECT_EQ(verdict(live(0, 2 * kSecond, {.hang_after = kSecond})), "hang by rank 2");
  // A first checkpoint looks like this.
  const Diagnosis young = live(0, 7 * kSecond);
  EXPECT_EQ(verdict(young), "");
  EXPECT_NEAR(to_seconds(young.undecided_for.value_or(0)), 53, 0.2);
  EXPECT_THAT(young.notes, Contains(HasSubstr("waiting for rank 2")));

  SimulatedJob job = warm_job();
  const CommunicatorId busy = job.group({2, 3});
  for (const int rank : {0, 1}) job.enter(rank, kWorld, {});
  for (int step = 0; step < 100; ++step) {
    job.compute_all(kSecond);
    job.collective(busy);
  }
  EXPECT_EQ(verdict(job.finish(Fate::kRunning)), "");
}

TEST(Hang, IsNotAHealthyJobThatWasStoppedInMidStep) {
  SimulatedJob job = warm_job();
  job.stall(2);
  job.collective();
  const Diagnosis diagnosis = of(terminated(job, 200 * kMillisecond));
  EXPECT_EQ(verdict(diagnosis), "");
  EXPECT_THAT(diagnosis.notes, Contains(HasSubstr("stopped from outside")));
}

TEST(Hang, WithEveryMemberInsideNamesOnlyARankThatFroze) {
  for (const bool frozen : {false, true}) {
    SimulatedJob job = warm_job();
    for (int rank = 0; rank < 4; ++rank) job.enter(rank, kWorld, {});
    EventTable table = job.finish(Fate::kRunning, 0, kMinute);
    if (frozen) table.ranks[1].ending.last_alive = table.ranks[1].operations.back().begin;
    EXPECT_EQ(verdict(std::move(table)), frozen ? "hang by rank 1" : "hang, rank unknown");
  }
}

TEST(Hang, BlamesAMissingFileOnlyWhenNothingElseExplainsIt) {
  for (const int missing : {1, 2}) {
    SimulatedJob job = warm_job();
    job.stall(2);
    job.collective();
    EventTable table = terminated(job);
    table.ranks.erase(missing);
    const Diagnosis diagnosis = of(std::move(table));
    EXPECT_EQ(verdict(diagnosis), "hang by rank 2");
    EXPECT_THAT(diagnosis.missing_ranks, ElementsAre(missing));
  }
}

TEST(Hang, DoesNotBlameARankWhoseRecordingStoppedEarly) {
  SimulatedJob job = warm_job();
  job.stall(2);
  job.collective();
  EventTable table = terminated(job);
  table.ranks[0].operations.resize(2);
  table.ranks[0].cut_short = true;
  EXPECT_EQ(verdict(std::move(table)), "hang by rank 2");
}

TEST(Hang, ThroughAWaitOnARequestOrAReceiveFromAnyRank) {
  SimulatedJob job = warm_job();
  job.stall(3);
  job.enter(0, kWorld, {.kind = kReceive});
  for (const int rank : {1, 2}) job.enter(rank, kWorld, {.kind = kReceive, .root = 0});
  EventTable table = terminated(job);
  Rank& waiter = table.ranks[0];
  waiter.operations.back().timing = Timing::kRequest;
  waiter.waits.push_back({.begin = waiter.operations.back().begin, .operation = 5});
  // A receive posted ahead of time is not a wait.
  table.ranks[3].operations.push_back(waiter.operations.back());
  EXPECT_EQ(verdict(std::move(table)), "hang by rank 3");
}

TEST(Hang, IsNotAGraphThatWasCapturedAndIsBeingReplayed) {
  SimulatedJob job = warm_job({.timing = Timing::kDevice});
  for (int rank = 0; rank < 4; ++rank) job.enter(rank, kWorld, {});
  EventTable table = job.finish(Fate::kRunning, 0, kMinute);
  for (auto& [number, rank] : table.ranks) rank.operations.back().captured = true;
  EXPECT_EQ(verdict(std::move(table)), "");
}

TEST(Deadlock, NamesTheWholeCycleButNotThoseBehindIt) {
  SimulatedJob job = warm_job({.ranks = 5});
  for (int rank = 0; rank < 3; ++rank) job.enter(rank, kWorld, {.kind = kReceive, .root = (rank + 1) % 3});
  job.collective();
  const Diagnosis diagnosis = of(terminated(job));
  ASSERT_EQ(verdict(diagnosis), "hang by ranks 0-2");
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("deadlock"));
  EXPECT_TRUE(diagnosis.findings[0].details["deadlock"].boolean());
}

TEST(Deadlock, NamesTheRankThatLeftTheMajorityOrItsHabit) {
  SimulatedJob other_order = warm_job();
  other_order.enter(1, other_order.group({0, 1, 2, 3}), {});
  other_order.collective();
  EXPECT_EQ(verdict(terminated(other_order)), "hang by rank 1");

  SimulatedJob left_early = warm_job();
  left_early.enter(3, kWorld, {.kind = kFinalize});
  left_early.collective();
  EXPECT_EQ(verdict(terminated(left_early)), "hang by rank 3");

  SimulatedJob stray_receive = warm_job();
  stray_receive.enter(2, kWorld, {.kind = kReceive, .root = 0});
  stray_receive.collective();
  EXPECT_EQ(verdict(terminated(stray_receive)), "hang by rank 2");

  SimulatedJob skipped_send({});
  for (int step = 0; step < 5; ++step) {
    skipped_send.message(kWorld, 0, 2);
    skipped_send.collective();
  }
  skipped_send.enter(2, kWorld, {.kind = kReceive, .root = 0});
  skipped_send.collective();
  EXPECT_EQ(verdict(terminated(skipped_send)), "hang by rank 0");
}

TEST(Mismatch, NamesTheMinorityAndAbsorbsTheHang) {
  const SimulatedJob::Request usual{.kind = kBroadcast, .root = 0};
  const std::vector<std::pair<SimulatedJob::Request, std::string>> deviations = {
      {{.kind = kReduce, .root = 0}, "reduce"},
      {{.kind = kBroadcast, .bytes = 1028, .root = 0}, "1028 bytes"},
      {{.kind = kBroadcast, .root = 0, .data_type = "int"}, "int"},
      {{.kind = kBroadcast, .root = 3}, "root 3"}};
  for (const auto& [deviation, word] : deviations) {
    SimulatedJob job = warm_job();
    job.deviate(1, deviation, true);
    job.collective(kWorld, usual);
    const Diagnosis diagnosis = of(terminated(job));
    ASSERT_EQ(verdict(diagnosis), "mismatch by rank 1");
    EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr(word));
  }
}

TEST(Mismatch, InAPairNamesNobodyUnlessOtherPairsTakeASide) {
  for (const bool has_sibling : {false, true}) {
    SimulatedJob job({});
    const CommunicatorId pair = job.group({0, 1});
    const CommunicatorId sibling = job.group({2, 3});
    for (int step = 0; step < 4; ++step) {
      if (step == 3) job.deviate(0, {.bytes = 8}, true);
      job.collective(pair);
      if (has_sibling) job.collective(sibling);
    }
    EXPECT_EQ(verdict(terminated(job)), has_sibling ? "mismatch by rank 0" : "mismatch, rank unknown");
  }
}

TEST(Mismatch, ThatTheJobSurvivedDoesNotHideALaterCrash) {
  SimulatedJob job = warm_job();
  job.deviate(1, {.data_type = "int"}, false);
  run_steps(job, 10);
  job.die(3, {Fate::kSignalled, SIGSEGV});
  job.collective();
  EXPECT_EQ(verdict(terminated(job, kSecond)), "mismatch by rank 1; crash by rank 3");
}

TEST(Mismatch, IsNotFoundWhereTheNumberingOrTheFieldIsUnsure) {
  SimulatedJob job = warm_job();
  job.deviate(1, {.bytes = kUnknownBytes, .data_type = ""}, false);
  job.collective();
  const CommunicatorId guessed = job.group({0, 1, 2});
  job.deviate(1, {.kind = kAllGather}, false);
  job.collective(guessed);
  EventTable table = job.finish();
  table.communicators[guessed].numbering = Numbering::kByPosition;
  EXPECT_EQ(verdict(std::move(table)), "");
}

TEST(Crash, NamesTheFirstToDieAndNotTheHangThatFollows) {
  for (const Ending& ending : std::vector<Ending>{{Fate::kSignalled, SIGSEGV},
                                                  {Fate::kSignalled, SIGTERM},
                                                  {Fate::kExited, 3},
                                                  {Fate::kExited, 0},
                                                  {Fate::kAborted, 1},
                                                  {Fate::kVanished}}) {
    for (const int later_signal : {SIGTERM, SIGKILL, SIGABRT}) {
      SimulatedJob job = warm_job();
      job.die(2, ending);
      job.collective();
      EXPECT_EQ(verdict(job.finish(Fate::kSignalled, later_signal, kMinute)), "crash by rank 2")
          << static_cast<int>(ending.fate) << " " << ending.code << " " << later_signal;
    }
  }
}

TEST(Crash, LooksPastPeersThatReactedBeforeTheCulpritWasGone) {
  SimulatedJob job = warm_job();
  job.die(2, {Fate::kExited, 1, SimulatedJob::kStart + 200 * kMillisecond});
  job.collective();
  EventTable table = job.finish(Fate::kExited, 1, 30 * kMillisecond);
  for (const int rank : {0, 1, 3}) table.ranks[rank].operations.back().state = State::kFailed;
  EXPECT_EQ(verdict(std::move(table)), "crash by rank 2");
}

TEST(Crash, IsNotTheRankThatWasOutsideACallWhenTheLauncherWasLost) {
  for (const Nanoseconds wait : {kMillisecond, kMinute}) {
    SimulatedJob job = warm_job();
    job.stall(2);
    job.collective();
    EXPECT_EQ(verdict(job.finish(Fate::kExited, 195, wait)), wait == kMinute ? "hang by rank 2" : "");
  }
}

TEST(Crash, IsNotAVictimThatTimedOut) {
  SimulatedJob job = warm_job();
  job.stall(2);
  job.collective();
  job.die(0, {Fate::kSignalled, SIGABRT, SimulatedJob::kStart + kMinute});
  EXPECT_EQ(verdict(terminated(job, kMinute + kSecond)), "hang by rank 2");
}

TEST(Crash, IsNotARankThatAbortedOnAPeersMessage) {
  for (const bool on_a_message : {false, true}) {
    SimulatedJob job = warm_job();
    job.die(2, {Fate::kSignalled, SIGABRT});
    job.collective();
    EventTable table = terminated(job, kSecond);
    table.ranks[2].ending.on_a_message = on_a_message;
    EXPECT_EQ(verdict(std::move(table)), on_a_message ? "crash, rank unknown" : "crash by rank 2");
  }
}

TEST(Crash, IsNotARankThatMayHaveTimedOutOnAGpuThatNobodyWatched) {
  for (const int signal : {SIGABRT, SIGSEGV}) {
    EventTable table = warm_job({.timing = Timing::kEnqueue}).finish(Fate::kSignalled, SIGTERM, kMinute);
    table.ranks[0].ending.code = signal;
    table.ranks[0].ending.time -= kSecond;
    EXPECT_EQ(verdict(std::move(table)), signal == SIGABRT ? "crash, rank unknown" : "crash by rank 0");
  }
}

TEST(Crash, IsNotARankThatMayHaveTimedOutInAMessageThatIsNotOnRecord) {
  for (const bool hides_messages : {false, true}) {
    SimulatedJob job = warm_job();
    job.die(0, {Fate::kExited, 1, SimulatedJob::kStart + 50 * kSecond});
    EventTable table = terminated(job);
    table.ranks[0].hides_messages = hides_messages;
    EXPECT_EQ(verdict(std::move(table)), hides_messages ? "crash, rank unknown" : "crash by rank 0");
  }
}

TEST(Crash, NeverSaysThatPacelinesOwnStopCameFromOutside) {
  for (const StopReason reason :
       {StopReason::kHang, StopReason::kTimeLimit, StopReason::kCancelled, StopReason::kProcessFailed}) {
    SimulatedJob job = warm_job();
    EXPECT_THAT(of(terminated(job), {.stopped = reason}).notes,
                AllOf(Contains(StartsWith("Paceline ")), Not(Contains(HasSubstr("outside")))));
  }
}

TEST(Crash, OfEveryRankAtOnceNamesNone) {
  EXPECT_EQ(verdict(warm_job().finish(Fate::kSignalled, SIGSEGV)), "crash, rank unknown");
  EXPECT_EQ(verdict(warm_job().finish(Fate::kVanished)), "crash, rank unknown");
  EXPECT_EQ(verdict(warm_job().finish(Fate::kExited, 1)), "");
  SimulatedJob failing = warm_job();
  for (const int rank : {1, 2}) failing.die(rank, {Fate::kExited, 1});
  EXPECT_EQ(verdict(terminated(failing, kMillisecond)), "");
}

TEST(Crash, OfAWholeHostNamesItsRanks) {
  SimulatedJob job = warm_job({.ranks = 6, .ranks_per_host = 2});
  for (const int rank : {2, 3}) job.die(rank, {Fate::kVanished});
  job.collective();
  EXPECT_EQ(verdict(terminated(job)), "crash by ranks 2, 3");
}

TEST(Crash, OnlyTheTracedStepsProcessesAreTheTracesRanks) {
  const auto exit_codes = [](std::vector<ProcessRecord> processes) {
    std::vector<int> codes;
    const DiagnoseOptions options = options_from({{.processes = std::move(processes)}});
    codes.reserve(options.endings.size());
    for (const auto& [rank, ending] : options.endings) codes.push_back(ending.status.code);
    return codes;
  };
  const ProcessRecord main{.step = "main", .rank = 0, .status = {.code = 1}};
  EXPECT_EQ(exit_codes({main, {.step = "clean-up", .rank = 0}}), std::vector{1});
  EXPECT_EQ(exit_codes({main, {.step = "server", .traced = true}}), std::vector<int>{});
  EXPECT_EQ(exit_codes({{.step = "server", .rank = 0, .traced = true, .status = {.code = 2}}, main}),
            std::vector{2});
}

TEST(Crash, TakesTheAgentsWordWhereTheTraceHasNone) {
  const auto stopped_for = [](StopReason reason) {
    SimulatedJob job = warm_job();
    job.stall(2);
    job.collective();
    NodeRecord record{.host = "node0", .stopped = reason};
    for (int rank = 0; rank < 4; ++rank) {
      const bool was_first =
          rank == 2 && (reason == StopReason::kProcessFailed || reason == StopReason::kCancelled);
      record.processes.push_back(
          {.step = "main",
           .rank = rank,
           .ended = to_seconds(SimulatedJob::kStart) + (was_first                          ? 0.100
                                                        : reason == StopReason::kCancelled ? 0.3
                                                                                           : 0.101),
           .status = {.signal = SIGKILL},
           .stopped_by_agent = !was_first});
    }
    return verdict(job.finish(Fate::kVanished, 0, 90 * kMillisecond), options_from({record}));
  };
  EXPECT_EQ(stopped_for(StopReason::kProcessFailed), "crash by rank 2");
  EXPECT_EQ(stopped_for(StopReason::kHang), "hang by rank 2");
  EXPECT_EQ(stopped_for(StopReason::kTimeLimit), "");
  // One node's failure cancels the others.
  EXPECT_EQ(stopped_for(StopReason::kCancelled), "crash by rank 2");
}

}  // namespace
}  // namespace paceline::trace
