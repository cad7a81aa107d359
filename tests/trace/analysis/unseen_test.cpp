// What a trace cannot show, and the waits that are nobody's fault.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "trace/jobs.h"
#include "trace/readers/reader.h"

namespace paceline::trace {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> unmeasured_in(const Diagnosis& diagnosis) {
  const Value document = to_value(diagnosis);
  std::vector<std::string> kinds;
  for (const Value& kind : document["unmeasured"].items()) kinds.push_back(kind.text());
  return kinds;
}

/// Three ranks that have been inside their first NCCL calls for `wait`, when the job is ended.
EventTable connecting(const std::vector<OperationKind>& kinds, Nanoseconds wait) {
  SimulatedJob job({.ranks = 3});
  EventTable table = job.finish(Fate::kSignalled, SIGTERM, wait);
  for (auto& [number, rank] : table.ranks) {
    for (const OperationKind kind : kinds) {
      const int peer = kind == OperationKind::kSend ? (number + 1) % 3 : (number + 2) % 3;
      rank.operations.push_back(Operation{.begin = SimulatedJob::kStart,
                                          .sequence = 0,
                                          .peer = is_point_to_point(kind) ? peer : kNoRank,
                                          .call = table.call_id({.kind = kind}),
                                          .state = State::kUnfinished,
                                          .timing = Timing::kEnqueue,
                                          .with_previous = kind != kinds.front(),
                                          .connects = true});
    }
  }
  return table;
}

TEST(Connecting, IsNeitherADeadlockNorTheNetworksFault) {
  using enum OperationKind;
  for (const std::vector<OperationKind>& kinds : {std::vector{kAllReduce}, std::vector{kSend, kReceive}}) {
    const Diagnosis early = of(connecting(kinds, 10 * kSecond));
    EXPECT_EQ(verdict(early), "");
    EXPECT_THAT(early.notes, Contains(HasSubstr("connecting inside")));
    const Diagnosis late = of(connecting(kinds, 2 * kMinute));
    ASSERT_EQ(verdict(late), "hang, rank unknown");
    EXPECT_THAT(late.findings[0].evidence, AllOf(HasSubstr("still connecting"), Not(HasSubstr("deadlock"))));
    EXPECT_TRUE(late.findings[0].details["connecting"].boolean());
  }
  EXPECT_THAT(of(connecting({kSend}, 10 * kSecond)).findings.at(0).evidence, HasSubstr("A deadlock"));
}

TEST(Connecting, IncludesACallThatStartsTheJobButNotALaterSplit) {
  for (const std::uint64_t sequence : {kNoSequence, std::uint64_t{0}}) {
    EventTable table = connecting({OperationKind::kSetup}, 2 * kMinute);
    for (auto& [number, rank] : table.ranks) {
      Operation& setup = rank.operations.back();
      setup.sequence = sequence;
      setup.timing = Timing::kBlocking;
      setup.connects = false;
    }
    const Finding hang = of(std::move(table)).findings.at(0);
    EXPECT_EQ(hang.details["connecting"].boolean(), sequence == kNoSequence);
    EXPECT_THAT(hang.evidence,
                HasSubstr(sequence == kNoSequence ? "still connecting" : "Suspect the network"));
  }
}

TEST(HiddenMessages, MakeASuspectOfTheRankThatMayWaitInOne) {
  SimulatedJob job = warm_job();
  job.stall(2);
  job.collective();
  EventTable table = terminated(job, 5 * kSecond);
  table.ranks[2].hides_messages = true;
  const Diagnosis diagnosis = of(std::move(table));
  ASSERT_EQ(verdict(diagnosis), "hang, rank unknown");
  EXPECT_EQ(diagnosis.findings[0].details["suspects"], Value(std::vector<int>{2}));
}

TEST(Patience, TakesNoStretchThatARingDroppedForAPause) {
  SimulatedJob job = warm_job();
  job.stall(2);
  job.collective();
  EventTable table = terminated(job, 5 * kSecond);
  for (auto& [number, rank] : table.ranks) {
    Operation kernel = rank.operations.front();
    kernel.timing = Timing::kDevice;
    kernel.sequence = kNoSequence;
    rank.operations.insert(rank.operations.begin(), 2, kernel);
    rank.operations.front().begin = rank.operations.front().end = kernel.begin - kMinute;
    rank.dropped = 1000;
  }
  EXPECT_EQ(verdict(std::move(table)), "hang by rank 2");
}

TEST(LostRecords, NameARankOnlyWhereNoOtherCouldBeTheCulprit) {
  const auto without = [](const std::vector<int>& lost) {
    SimulatedJob job = warm_job();
    job.stall(2);
    job.collective();
    EventTable table = terminated(job);
    for (const int rank : lost) table.rank(rank) = {.cut_short = true, .record_is_lost = true};
    return verdict(std::move(table));
  };
  EXPECT_EQ(without({2}), "hang by rank 2");
  EXPECT_EQ(without({1, 2}), "hang, rank unknown");
}

TEST(Unmeasured, IsEmptyForAWholeTraceAndListsWhatEachOtherSourceLacks) {
  const auto from = [](const SourceTraits& source, Fate fate) {
    SimulatedJob job({});
    run_steps(job, 100, 10 * kMillisecond);
    EventTable table = job.finish(fate);
    table.source = source;
    return of(std::move(table));
  };
  using Kinds = std::vector<std::string>;
  EXPECT_EQ(unmeasured_in(from(kRecorderTraits, Fate::kExited)), Kinds());
  EXPECT_EQ(findings_text(from(kRecorderTraits, Fate::kExited)), "No finding in 4 ranks.\n");
  EXPECT_EQ(unmeasured_in(from(kFlightRecorderReader.source, Fate::kUnknown)), (Kinds{"crash", "straggler"}));
  EXPECT_EQ(unmeasured_in(from(kKinetoReader.source, Fate::kUnknown)), (Kinds{"hang", "crash"}));
  EXPECT_THAT(findings_text(from(kKinetoReader.source, Fate::kUnknown)),
              HasSubstr("cannot tell whether there was a hang or a crash.\nnote: A profile"));
}

TEST(Unmeasured, LeavesOutWhatWasFound) {
  SimulatedJob job = warm_job({.timing = Timing::kEnqueue});
  job.stall(2);
  job.collective();
  EventTable table = terminated(job);
  for (auto& [number, rank] : table.ranks) rank.has_unseen_work = true;
  const Diagnosis diagnosis = of(std::move(table));
  EXPECT_EQ(verdict(diagnosis), "hang by rank 2");
  EXPECT_THAT(unmeasured_in(diagnosis), Not(Contains("hang")));
}

}  // namespace
}  // namespace paceline::trace
