#include "trace/export/export.h"

#include <gmock/gmock.h>

#include <bit>
#include <csignal>
#include <set>

#include "base/errors.h"
#include "stats/random.h"
#include "trace/support/npkit_dumps.h"
#include "trace/support/timelines.h"

namespace paceline::trace {
namespace {

using namespace paceline::testing;
using ::testing::ElementsAre;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

class Export : public ::testing::TestWithParam<ExportFormat> {
 protected:
  Track& track(int rank) {
    Rank& owner = table_.rank(rank);
    return owner.tracks.empty() ? owner.tracks.emplace_back(Track{.id = 7, .name = "main"})
                                : owner.tracks.front();
  }

  /// Times count from kSomeTime.
  Span& add(int rank, const std::string& name, Nanoseconds begin, Nanoseconds end) {
    return track(rank).add(table_.span_type_id({.name = table_.names.intern(name)}), kSomeTime + begin,
                           end == kNoTime ? end : kSomeTime + end);
  }

  Operation& add_operation(int rank, OperationKind kind, std::uint64_t sequence, Nanoseconds begin,
                           int peer = kNoRank) {
    const CommunicatorId world = table_.communicator_id("world");
    table_.communicators[world].members = {0, 1, 2};
    std::vector<Operation>& operations = table_.rank(rank).operations;
    const std::string name = std::string(name_of(kind)) + " " + std::to_string(sequence);
    add(rank, name, begin, begin + 10).operation = static_cast<std::uint32_t>(operations.size());
    return operations.emplace_back(
        Operation{.begin = kSomeTime + begin,
                  .end = kSomeTime + begin + 10,
                  .bytes = 5'000'000'000,
                  .sequence = sequence,
                  .communicator = world,
                  .peer = peer,
                  .call = table_.call_id({.kind = kind, .name = table_.names.intern(name)})});
  }

  Timeline exported() { return export_and_decode(table_, GetParam()); }

  static std::vector<std::string> outline(const Timeline& timeline) {
    std::vector<std::string> lines;
    lines.reserve(timeline.slices.size());
    for (const Slice& slice : timeline.slices) {
      lines.push_back(std::string(slice.depth, '>') + slice.name + " " +
                      std::to_string(slice.begin - kSomeTime) + "-" +
                      (slice.end ? std::to_string(*slice.end - kSomeTime) : "open"));
    }
    return lines;
  }

  EventTable table_;
};
INSTANTIATE_TEST_SUITE_P(Formats, Export,
                         ::testing::Values(ExportFormat::kPerfetto, ExportFormat::kChromeJson));

TEST_P(Export, ASpanKeepsItsNamesTimesAndArguments) {
  using enum ArgumentType;
  Names& names = table_.names;
  const std::string awkward = "a \"b\"\\\n\xFF" + std::string(300, 'x');
  const SpanType type{names.intern(awkward),
                      names.intern("mpi"),
                      {{names.intern("root"), kInteger},
                       {names.intern("bytes"), kUnsigned},
                       {names.intern("buffer"), kPointer},
                       {names.intern("rate"), kReal},
                       {names.intern("result"), kText},
                       {names.intern("captured"), kBoolean}}};
  table_.rank(3).host = "node1";
  track(3).add(
      table_.span_type_id(type), kSomeTime + 1, kSomeTime + 1002,
      {-1, 5'000'000'000, 0xBEEF, std::bit_cast<std::int64_t>(0.25), names.intern("MPI_SUCCESS"), 1});
  const Slice slice = exported().slices.at(0);
  EXPECT_EQ(slice.process, "rank 3 on node1");
  EXPECT_EQ(slice.track, "main");
  EXPECT_EQ(slice.name, "a \"b\"\\\n\xEF\xBF\xBD" + std::string(300, 'x'));
  EXPECT_EQ(slice.category, "mpi");
  EXPECT_EQ(slice.begin, kSomeTime + 1);
  EXPECT_EQ(slice.end, kSomeTime + 1002);
  EXPECT_THAT(slice.arguments, UnorderedElementsAre(Pair("root", "-1"), Pair("bytes", "5000000000"),
                                                    Pair("buffer", "0xbeef"), Pair("rate", "0.25"),
                                                    Pair("result", "MPI_SUCCESS"), Pair("captured", "true")));
}

TEST_P(Export, ASpanMayHaveThousandsOfArguments) {
  SpanType type{.name = table_.names.intern("s")};
  for (int key = 0; key < 2000; ++key) type.keys.push_back({table_.names.intern(std::to_string(key))});
  track(0).add(table_.span_type_id(type), kSomeTime, kNoTime,
               std::vector<std::int64_t>(type.keys.size(), -1));
  const Slice slice = exported().slices.at(0);
  EXPECT_EQ(slice.arguments.size(), 2001);
  EXPECT_EQ(slice.arguments.at("1999"), "-1");
}

TEST_P(Export, SpansNestWhereTheyCanAndOpenOnesStayOpen) {
  add(0, "inner", 0, 5);
  add(0, "crossing", 8, 15);
  add(0, "outer", 0, 10);
  add(0, "mark", 21, 21);
  add(0, "hung", 20, kNoTime);
  add(0, "next", 10, 12);
  const Timeline timeline = exported();
  EXPECT_THAT(outline(timeline), ElementsAre("outer 0-10", ">inner 0-5", "crossing 8-15", "next 10-12",
                                             "hung 20-open", ">mark 21-21"));
  EXPECT_THAT(timeline.named("hung").at(0).arguments, ElementsAre(Pair("open", "true")));
}

TEST_P(Export, AnyHeapOfSpansComesBackWhole) {
  stats::Random random(3);
  std::multiset<std::pair<Nanoseconds, Nanoseconds>> expected;
  for (int count = 0; count < 1500; ++count) {
    const auto begin = static_cast<Nanoseconds>(random.below(300));
    const Span& span = add(
        0, "s", begin, random.below(4) == 0 ? kNoTime : begin + static_cast<Nanoseconds>(random.below(30)));
    expected.emplace(span.begin, span.end);
  }
  std::multiset<std::pair<Nanoseconds, Nanoseconds>> found;
  for (const Slice& slice : exported().slices) {
    found.emplace(slice.begin, slice.end.value_or(kNoTime));
    EXPECT_LT(slice.depth, 255);
  }
  EXPECT_EQ(found, expected);
}

TEST_P(Export, FlowsJoinACollectivesPartsAndAMessagesEnds) {
  using enum OperationKind;
  for (const int rank : {0, 1, 2}) {
    add_operation(rank, kAllReduce, 0, 5 - rank);
    add_operation(rank, kBarrier, 1, 20);
  }
  add_operation(0, kAllReduce, 2, 40);
  add_operation(2, kSend, 0, 60, 1);
  add_operation(1, kReceive, 0, 55, 2);
  add_operation(2, kSend, 1, 80, 1).tag = 1;
  add_operation(1, kReceive, 1, 80, 2).tag = 2;
  std::map<std::uint64_t, std::string> flows;
  for (const Slice& slice : exported().slices) {
    for (const std::uint64_t flow : slice.flows)
      flows[flow] += slice.process.substr(5) + ":" + slice.name + ";";
  }
  using ::testing::_;
  EXPECT_THAT(flows, UnorderedElementsAre(Pair(_, "0:all_reduce 0;1:all_reduce 0;2:all_reduce 0;"),
                                          Pair(_, "0:barrier 1;1:barrier 1;2:barrier 1;"),
                                          Pair(_, "1:receive 0;2:send 0;")));
}

TEST_P(Export, CountersShowBytesAndTelemetry) {
  using enum OperationKind;
  add_operation(0, kAllGather, 0, 0);
  add_operation(0, kBroadcast, 1, 20, 0);
  add_operation(0, kAllReduce, 2, 40).state = State::kUnfinished;
  table_.host_counters["node1"].push_back({"GPU 0 power", "W", {{kSomeTime + 1, 412.5}}});
  const auto counters = exported().counters;
  EXPECT_EQ(counters.at("rank 0/bytes sent").unit, "bytes");
  EXPECT_THAT(counters.at("rank 0/bytes sent").samples,
              ElementsAre(Pair(kSomeTime, 0), Pair(kSomeTime + 10, 5e9), Pair(kSomeTime + 30, 10e9)));
  EXPECT_THAT(counters.at("rank 0/bytes received").samples,
              ElementsAre(Pair(kSomeTime, 0), Pair(kSomeTime + 10, 15e9)));
  EXPECT_EQ(counters.at("host node1/GPU 0 power").unit, "W");
  EXPECT_THAT(counters.at("host node1/GPU 0 power").samples, ElementsAre(Pair(kSomeTime + 1, 412.5)));
}

TEST_P(Export, ACallAndItsWorkOnTheGpuCountOnce) {
  table_.source = kRecorderTraits;
  add_operation(0, OperationKind::kAllReduce, 0, 0).timing = Timing::kEnqueue;
  add_operation(0, OperationKind::kAllReduce, 0, 20).timing = Timing::kDevice;
  EXPECT_EQ(exported().counters.at("rank 0/bytes sent").samples.back().second, 5e9);
}

TEST_P(Export, SampledStacksBecomeAFlameChart) {
  const std::uint32_t main =
      table_.frame_id({.function = table_.names.intern("main"), .module = table_.names.intern("app")});
  const std::uint32_t step = table_.frame_id({.function = table_.names.intern("step"), .caller = main});
  const std::uint32_t wait = table_.frame_id({.function = table_.names.intern("wait"), .caller = main});
  track(0);
  table_.rank(0).stack_samples = {
      {kSomeTime + 10, step}, {kSomeTime, step}, {kSomeTime + 20, wait}, {kSomeTime + 500, wait}};
  const Timeline timeline = exported();
  EXPECT_THAT(outline(timeline),
              ElementsAre("main 0-30", ">step 0-20", ">wait 20-30", "main 500-510", ">wait 500-510"));
  EXPECT_EQ(timeline.slices[0].track, "main, sampled stacks");
  EXPECT_THAT(timeline.slices[0].arguments, ElementsAre(Pair("module", "app")));
}

TEST_P(Export, ASourceWithoutATimelineShowsItsOperationsAndEndings) {
  add_operation(0, OperationKind::kAllReduce, 0, 0).end = kNoTime;
  add_operation(0, OperationKind::kAllReduce, 1, 20).state = State::kUnfinished;
  table_.rank(0).tracks.clear();
  table_.rank(0).ending = {.fate = Fate::kSignalled, .code = SIGSEGV, .time = kSomeTime + 50};
  const Timeline timeline = exported();
  EXPECT_THAT(outline(timeline),
              ElementsAre("all_reduce 0 0-0", "all_reduce 1 20-open", "was killed by SIGSEGV 50-50"));
  EXPECT_EQ(timeline.slices[1].track, "world");
  EXPECT_EQ(timeline.slices[1].arguments.at("result"), "unfinished");
}

TEST_P(Export, AFullDiskIsAnError) {
  add(0, "s", 0, 1);
  EXPECT_THROW(export_trace(table_, GetParam(), "/dev/full"), RunError);
}

}  // namespace
}  // namespace paceline::trace
