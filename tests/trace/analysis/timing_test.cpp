#include <gmock/gmock.h>

#include "trace/jobs.h"
#include "trace/simulation/training.h"

namespace paceline::trace {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using enum OperationKind;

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
      job.compute_all(kMillisecond);
      // Without a collective that ends the step, a delay in every 37th round would be a checkpoint.
      job.collective(kWorld, {.bytes = round % 37 == 4 ? 4U : 1024U});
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
  EXPECT_THAT(diagnosis.notes, Contains(HasSubstr("Rank 0 paused 1 time for about 10 s")));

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

TEST(Straggler, MustBeLateNearlyAlwaysWhenItIsLateByATimeSlice) {
  for (const int late_rounds : {15, 30}) {
    SimulatedJob job({.end_jitter = 8 * kMillisecond});
    for (int round = 0; round < 30; ++round) {
      if (round < late_rounds) job.compute(0, 4 * kMillisecond);
      run_steps(job, 1, 2 * kMillisecond);
    }
    EXPECT_EQ(verdict(job.finish()), late_rounds == 30 ? "straggler by rank 0" : "");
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
