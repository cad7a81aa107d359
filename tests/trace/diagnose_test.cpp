#include "trace/diagnose.h"

#include <gmock/gmock.h>

#include <csignal>

#include "simulation/simulated_job.h"
#include "simulation/training.h"

namespace paceline::trace {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::SimulatedJob;
using enum OperationKind;

constexpr CommunicatorId kWorld = SimulatedJob::kWorld;
constexpr Nanoseconds kMinute = 60 * kSecond;

void run_steps(SimulatedJob& job, int steps, Nanoseconds work = kMillisecond) {
  for (int step = 0; step < steps; ++step) {
    job.compute_all(work);
    job.collective();
  }
}

/// Four ranks that have run a few steps.
SimulatedJob warm_job(const SimulatedJob::Shape& shape = {}) {
  SimulatedJob job(shape);
  run_steps(job, 5);
  return job;
}

Diagnosis of(EventTable table, const DiagnoseOptions& options = {}) { return diagnose(table, options); }
EventTable terminated(SimulatedJob& job, Nanoseconds delay = kMinute) {
  return job.finish(Fate::kSignalled, SIGTERM, delay);
}

/// "hang by rank 2; crash by rank 1"
std::string verdict(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) text += (text.empty() ? "" : "; ") + headline(finding);
  return text;
}
std::string verdict(EventTable table, const DiagnoseOptions& options = {}) {
  return verdict(diagnose(table, options));
}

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
  EXPECT_EQ(verdict(live(0, 6 * kSecond)), "hang by rank 2");
  EXPECT_EQ(verdict(live(10 * kSecond, 15 * kSecond)), "");
  EXPECT_EQ(verdict(live(0, 2 * kSecond, {.hang_after = kSecond})), "hang by rank 2");
  const Diagnosis young = live(0, 2 * kSecond);
  EXPECT_EQ(verdict(young), "");
  EXPECT_NEAR(to_seconds(young.undecided_for.value_or(0)), 3, 0.2);
  EXPECT_THAT(young.notes, Contains(HasSubstr("on rank 2")));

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
  EXPECT_EQ(verdict(job.finish(Fate::kExited, 1, 30 * kMillisecond)), "crash by rank 2");
}

TEST(Crash, IsNotAVictimThatTimedOut) {
  SimulatedJob job = warm_job();
  job.stall(2);
  job.collective();
  job.die(0, {Fate::kSignalled, SIGABRT, SimulatedJob::kStart + kMinute});
  EXPECT_EQ(verdict(terminated(job, kMinute + kSecond)), "hang by rank 2");
}

TEST(Crash, OfEveryRankAtOnceNamesNone) {
  EXPECT_EQ(verdict(warm_job().finish(Fate::kSignalled, SIGSEGV)), "crash, rank unknown");
  EXPECT_EQ(verdict(warm_job().finish(Fate::kVanished)), "crash, rank unknown");
  EXPECT_EQ(verdict(warm_job().finish(Fate::kExited, 1)), "");
}

TEST(Crash, OfAWholeHostNamesItsRanks) {
  SimulatedJob job = warm_job({.ranks = 6, .ranks_per_host = 2});
  for (const int rank : {2, 3}) job.die(rank, {Fate::kVanished});
  job.collective();
  EXPECT_EQ(verdict(terminated(job)), "crash by ranks 2, 3");
}

TEST(Crash, TakesTheAgentsWordWhereTheTraceHasNone) {
  const auto stopped_for = [](StopReason reason) {
    SimulatedJob job = warm_job();
    job.stall(2);
    job.collective();
    NodeRecord record{.host = "node0", .stopped = reason};
    for (int rank = 0; rank < 4; ++rank) {
      const bool was_first = rank == 2 && reason == StopReason::kProcessFailed;
      record.processes.push_back({.rank = rank,
                                  .ended = to_seconds(SimulatedJob::kStart) + (was_first ? 0.100 : 0.101),
                                  .status = {.signal = SIGKILL},
                                  .stopped_by_agent = !was_first});
    }
    return verdict(job.finish(Fate::kVanished, 0, 90 * kMillisecond), options_from({record}));
  };
  EXPECT_EQ(stopped_for(StopReason::kProcessFailed), "crash by rank 2");
  EXPECT_EQ(stopped_for(StopReason::kHang), "hang by rank 2");
  EXPECT_EQ(stopped_for(StopReason::kTimeLimit), "");
}

TEST(Straggler, IsTheRankWithTheWorkAndNotThePeerThatItMakesLate) {
  SimulatedJob job({.ranks = 6});
  const CommunicatorId pair = job.group({4, 5});
  const CommunicatorId rest = job.group({0, 1, 2, 3, 4});
  for (int step = 0; step < 20; ++step) {
    job.compute_all(10 * kMillisecond);
    job.compute(5, 10 * kMillisecond);
    job.collective(pair);
    job.collective(rest);
  }
  const Diagnosis diagnosis = of(job.finish());
  ASSERT_EQ(verdict(diagnosis), "straggler by rank 5");
  EXPECT_NEAR(diagnosis.findings[0].details["lost_share"].number(), 0.5, 0.02);
}

TEST(Straggler, IsFoundWhenSlowOnceInALongStepOrOnlyLaterOrIrregularly) {
  const std::vector<std::function<bool(int)>> patterns = {
      [](int round) { return round % 37 == 5; }, [](int round) { return round >= 200; },
      [](int round) { return stats::mix(7, static_cast<std::uint64_t>(round)) % 4 == 0; }};
  for (const auto& is_slow : patterns) {
    SimulatedJob job({});
    for (int round = 0; round < 400; ++round) {
      if (is_slow(round)) job.compute(1, 20 * kMillisecond);
      run_steps(job, 1);
    }
    EXPECT_EQ(verdict(job.finish()), "straggler by rank 1");
  }
}

TEST(Straggler, IsFoundAmongMessagesAlone) {
  SimulatedJob job({});
  for (int step = 0; step < 20; ++step) {
    job.compute_all(kMillisecond);
    job.compute(2, 5 * kMillisecond);
    for (const int from : {0, 2, 1, 3}) job.message(kWorld, from, (from + 1) % 4);
  }
  EXPECT_EQ(verdict(job.finish()), "straggler by rank 2");
}

TEST(Straggler, IsNotOnePauseNorTakingTurnsNorABusyMachine) {
  SimulatedJob pause = warm_job();
  pause.compute(0, 10 * kSecond);
  run_steps(pause, 20);
  const Diagnosis diagnosis = of(pause.finish());
  EXPECT_EQ(verdict(diagnosis), "");
  EXPECT_THAT(diagnosis.notes, Contains(HasSubstr("longest waits were for rank 0")));

  SimulatedJob turns({});
  for (int round = 0; round < 100; ++round) {
    turns.compute(round % 4, 10 * kMillisecond);
    run_steps(turns, 1);
  }
  EXPECT_EQ(verdict(turns.finish()), "");

  for (const Nanoseconds jitter : {8 * kMillisecond, 5 * kMicrosecond}) {
    SimulatedJob job({.end_jitter = jitter});
    for (int round = 0; round < 50; ++round) {
      job.compute(3, 4 * kMillisecond);
      run_steps(job, 1, 12 * kMillisecond);
    }
    EXPECT_EQ(verdict(job.finish()), jitter > kMillisecond ? "" : "straggler by rank 3");
  }
}

TEST(Straggler, TellsASlowHostFromAHeavyStage) {
  testing::Training training{.pipeline = 4, .data = 4, .last_stage_load = 3};
  const Diagnosis heavy = of(testing::simulate(training));
  EXPECT_EQ(verdict(heavy), "");
  EXPECT_THAT(heavy.notes, Contains(HasSubstr("Ranks 96-127")));

  training.fault = FindingKind::kStraggler;
  training.culprits = {8, 9, 10, 11, 12, 13, 14, 15};
  training.slowdown = 3;
  EXPECT_EQ(verdict(testing::simulate(training)), "straggler by ranks 8-15");
}

TEST(Straggler, IsNotLookedForInEnqueueTimes) {
  const Diagnosis diagnosis = of(testing::simulate({.pipeline = 2,
                                                    .data = 2,
                                                    .timing = Timing::kEnqueue,
                                                    .fault = FindingKind::kStraggler,
                                                    .culprits = {3}}));
  EXPECT_EQ(verdict(diagnosis), "");
  EXPECT_THAT(diagnosis.notes, Contains(HasSubstr("not looked for")));
}

TEST(Diagnosis, TakesTheDevicesAccountWhereATraceAlsoHasTheCalls) {
  for (const FindingKind fault : {FindingKind::kHang, FindingKind::kStraggler}) {
    testing::Training training{
        .pipeline = 2, .data = 2, .timing = Timing::kDevice, .fault = fault, .culprits = {3}};
    EventTable table = testing::simulate(training);
    training.timing = Timing::kEnqueue;
    const EventTable calls = testing::simulate(training);
    const auto first = static_cast<CommunicatorId>(table.communicators.size());
    table.communicators.insert(table.communicators.end(), calls.communicators.begin(),
                               calls.communicators.end());
    for (const auto& [number, rank] : calls.ranks) {
      for (Operation operation : rank.operations) {
        operation.communicator += first;
        table.ranks[number].operations.push_back(operation);
      }
    }
    EXPECT_EQ(testing::error_in(diagnose(table).findings, training), "");
  }
}

Nanoseconds worst_difference(const EventTable& one, const EventTable& other) {
  Nanoseconds worst = 0;
  for (const auto& [number, rank] : one.ranks) {
    for (std::size_t at = 0; at < rank.operations.size(); ++at) {
      worst =
          std::max(worst, std::abs(rank.operations[at].begin - other.ranks.at(number).operations[at].begin));
    }
  }
  return worst;
}

/// Hosts that meet only their neighbours.
EventTable chain_of_hosts() {
  SimulatedJob job({.ranks = 8, .ranks_per_host = 2});
  const std::vector<CommunicatorId> links = {job.group({0, 1, 2}), job.group({3, 4}), job.group({5, 6, 7})};
  for (int step = 0; step < 200; ++step) {
    job.compute_all(100 * kMillisecond);
    job.compute(step % 8, 7 * kMillisecond);
    for (const CommunicatorId link : links) job.collective(link);
  }
  return job.finish();
}

TEST(Align, RemovesOffsetAndDriftAlongAChainOfHosts) {
  EventTable table = chain_of_hosts();
  testing::skew_clock(table, "node1", 5 * kMillisecond);
  testing::skew_clock(table, "node2", -3600 * kSecond, 80e-6);
  testing::skew_clock(table, "node3", 5 * kMillisecond, -40e-6);
  const Alignment alignment = align_clocks(table);
  EXPECT_LT(worst_difference(table, chain_of_hosts()), 10 * kMicrosecond);
  EXPECT_EQ(alignment.corrected, 3);
  EXPECT_NEAR(alignment.largest_drift_ppm, 80, 1);
  EXPECT_LT(alignment.remaining_error.value_or(kSecond), 5 * kMicrosecond);
}

TEST(Align, LeavesSoundClocksAndUnlinkedClocksAlone) {
  EventTable table = chain_of_hosts();
  for (auto& [number, rank] : table.ranks) rank.host.clear();
  const Alignment alignment = align_clocks(table);
  EXPECT_EQ(worst_difference(table, chain_of_hosts()), 0);
  EXPECT_EQ(alignment.clocks, 8);
  EXPECT_EQ(alignment.unlinked, 5);
}

TEST(Align, MovesSpansAndCountersToo) {
  EventTable table = warm_job({.ranks_per_host = 2}).finish();
  testing::skew_clock(table, "node1", 5 * kMillisecond);
  const Nanoseconds time = SimulatedJob::kStart + 5 * kMillisecond;
  table.ranks[3].tracks.emplace_back().add(0, time, kNoTime);
  table.host_counters["node1"].push_back({.samples = {{time, 1}}});
  align_clocks(table);
  EXPECT_LT(std::abs(table.ranks[3].tracks[0].spans[0].begin - SimulatedJob::kStart), 10 * kMicrosecond);
  EXPECT_EQ(table.ranks[3].tracks[0].spans[0].end, kNoTime);
  EXPECT_LT(std::abs(table.host_counters["node1"][0].samples[0].time - SimulatedJob::kStart),
            10 * kMicrosecond);
}

TEST(Summary, GivesBandwidthAsNcclTestsDoesAndWaitingApart) {
  SimulatedJob job({.end_jitter = 0});
  job.compute(0, 9 * kMillisecond);
  job.collective(kWorld, {.bytes = 1'000'000});
  job.collective(kWorld, {.kind = kAllGather, .bytes = std::uint64_t{5} << 30U});
  job.collective(kWorld, {.kind = kBroadcast, .bytes = 200'000, .root = 1});
  const std::vector<SummaryRow> rows = summarize(job.finish());
  ASSERT_EQ(rows.size(), 3);

  EXPECT_EQ(rows[0].least_bytes, std::uint64_t{20} << 30U);
  EXPECT_EQ(rows[0].sent, std::uint64_t{20} << 30U);
  EXPECT_EQ(rows[0].received, std::uint64_t{80} << 30U);
  EXPECT_DOUBLE_EQ(*rows[0].bus_bandwidth, 0.75 * *rows[0].algorithm_bandwidth);

  EXPECT_EQ(rows[1].calls, 4);
  EXPECT_NEAR(*rows[1].waiting_seconds, 3 * 9e-3, 1e-9);
  EXPECT_NEAR(*rows[1].transfer_seconds, 4 * 100e-6, 1e-9);
  EXPECT_DOUBLE_EQ(*rows[1].algorithm_bandwidth, 10);
  EXPECT_DOUBLE_EQ(*rows[1].bus_bandwidth, 15);

  EXPECT_EQ(rows[2].sent, 200'000);
  EXPECT_EQ(rows[2].received, 600'000);
  EXPECT_DOUBLE_EQ(*rows[2].bus_bandwidth, 2);
}

TEST(Summary, NeverPassesEnqueueTimeOffAsTransfer) {
  const std::vector<SummaryRow> rows = summarize(warm_job({.timing = Timing::kEnqueue}).finish());
  ASSERT_EQ(rows.size(), 1);
  EXPECT_FALSE(rows[0].transfer_seconds || rows[0].algorithm_bandwidth || rows[0].bus_bandwidth);
  EXPECT_THAT(summary_text(rows), HasSubstr("says nothing of the transfer"));
  EXPECT_TRUE(to_value(rows)[0]["busbw_gbps"].is_null());
}

TEST(Summary, CountsFromTotalsWhereARingDroppedEvents) {
  EventTable table = warm_job({.end_jitter = 0}).finish();
  for (auto& [number, rank] : table.ranks) {
    rank.totals = {{.call = rank.operations[0].call,
                    .members = 4,
                    .least_bytes = 1024,
                    .most_bytes = 1024,
                    .calls = 1000,
                    .sent = 1'024'000,
                    .time = kSecond}};
  }
  const std::vector<SummaryRow> rows = summarize(table);
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].calls, 4000);
  EXPECT_EQ(rows[0].sent, 4'096'000);
  EXPECT_DOUBLE_EQ(*rows[0].seconds, 4);
  EXPECT_DOUBLE_EQ(*rows[0].algorithm_bandwidth, 1024 / 1e5);
}

TEST(Summary, FoldsManySizesIntoPowersOfTwo) {
  SimulatedJob job({});
  for (std::uint64_t bytes = 1000; bytes < 1100; ++bytes) job.collective(kWorld, {.bytes = bytes});
  const std::vector<SummaryRow> rows = summarize(job.finish());
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].least_bytes, 1000);
  EXPECT_EQ(rows[0].most_bytes, 1023);
  EXPECT_EQ(rows[1].calls, 4 * 76);
}

TEST(Matching, TakesScatteredNumbersWithoutASlotForEach) {
  EventTable table = warm_job().finish();
  for (auto& [number, rank] : table.ranks) {
    for (Operation& operation : rank.operations) operation.sequence <<= 60U;
  }
  const Matching matching(table);
  ASSERT_EQ(matching.series().size(), 1);
  EXPECT_EQ(matching.series()[0].count, 5);
  matching.for_each(matching.series()[0], [](Exchange exchange) { EXPECT_EQ(exchange.size(), 4); });
}

}  // namespace
}  // namespace paceline::trace
