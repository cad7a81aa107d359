// Against the stand-in. real_nccl_test.cpp has what the real library can show on a pretend GPU.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "recorder/traced.h"
#include "trace/analysis/diagnose.h"
#include "trace/capture.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using trace::kMicrosecond;
using trace::Operation;
using trace::State;
using Arguments = std::map<std::string, std::string>;

constexpr const char* kTorchrun = "RANK=$rank WORLD_SIZE=$2";

/// `variables` is shell text that can use $rank.
Words job(const std::string& what, int ranks, const std::string& variables = kTorchrun,
          const std::string& program = "nccl_linked") {
  return {"sh",
          "-c",
          "for rank in $(seq 0 $(($2 - 1))); do env " + variables +
              " \"$0\" $1 $rank $2 & all=\"$all $!\"; done; for each in $all; do wait $each || failed=1; "
              "done; exit $failed",
          traced_program(program),
          what,
          std::to_string(ranks)};
}

Sums known_operations(std::uint64_t rank) {
  constexpr std::uint64_t kPiece = std::uint64_t{12} << 30;
  // The sizes of the twelve types add up to 44.
  return {{"ncclAllReduce", {12, 44000, 44000}},
          {"ncclAllGather", {1, kPiece, 2 * kPiece}},
          {"ncclReduceScatter", {1, 40, 20}},
          {"ncclReduce", {1, 20, 20 * rank}},
          {"ncclBcast", {1, 7 - 7 * rank, 7 * rank}},
          {"ncclAllToAll", {1, 48, 48}},
          {"ncclAllToAllv", {1, 12, 8 * (rank + 1)}},
          {"ncclSend", {2, 64, 0}},
          {"ncclRecv", {2, 0, 64}}};
}

std::vector<int> culprits(trace::EventTable table) {
  const std::vector<Finding> findings = trace::diagnose(table, {.hang_after = 0}).findings;
  return findings.size() == 1 && findings[0].kind == FindingKind::kHang ? findings[0].ranks : std::vector{-1};
}

TEST(Nccl, CountsEachOuterCallWithItsBytesAndArguments) {
  const Traced traced(job("operations", 2));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  const trace::EventTable& table = traced.table;
  for (const int rank : {0, 1}) {
    EXPECT_EQ(sums_of(table, rank), known_operations(rank));
    // Calls that were refused, more of them on rank 0, take no number.
    const Operation exchange = operations_named(table, rank, "ncclAllToAll").at(0);
    EXPECT_EQ(std::tuple(exchange.sequence, exchange.timing, exchange.state),
              std::tuple(16U, trace::Timing::kEnqueue, State::kIssued));
    EXPECT_EQ(operations_named(table, rank, "ncclRecv").at(1).sequence, 1U);
    EXPECT_FALSE(operations_named(table, rank, "ncclSend").at(0).with_previous);
    EXPECT_THAT(operations_named(table, rank, "ncclRecv"),
                Each(::testing::Truly([](const Operation& each) { return each.with_previous; })));
    EXPECT_EQ(spans_named(table, rank, "ncclGroupEnd").size(), 2U);
  }
  const std::vector<ShownSpan> calls = spans_named(table, 1, "ncclAllReduce");
  EXPECT_THAT(calls.at(9).arguments, IsSupersetOf(Arguments{{"count", "1000"},
                                                            {"datatype", "bfloat16"},
                                                            {"op", "sum"},
                                                            {"bytes_sent", "2000"},
                                                            {"result", "ncclSuccess"}}));
  EXPECT_EQ(std::stoll(calls[9].arguments.at("recvbuff")) - std::stoll(calls[9].arguments.at("sendbuff")), 1);
  EXPECT_NE(calls[9].arguments.at("stream"), "0");
  EXPECT_EQ(calls.at(12).arguments.at("result"), "ncclInvalidArgument");
  EXPECT_THAT(trace::summarize(table), Each(Field(&trace::SummaryRow::algorithm_bandwidth, std::nullopt)));
}

TEST(Nccl, IsFoundBehindAnExtensionThatPythonOpened) {
  const Traced traced({plain_python(), "-c",
                       "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).run(b'operations', 1, 2))",
                       traced_program("libextension.so")});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(sums_of(traced.table, 1), known_operations(1));
  EXPECT_THAT(traced.table.warnings(), ElementsAre(HasSubstr("rank 0: no file")));
}

TEST(Nccl, CallsByHandleReachTheCopyThatWasChosen) {
  const Traced traced({plain_python(), source_dir() / "tests/recorder/programs/by_handle.py",
                       traced_program("libnccl.so.2"), traced_program("librccl.so.1")});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(traced.ran.out, "[1, 2]\n");
  EXPECT_EQ(sums_of(traced.table, 0), (Sums{{"ncclAllReduce", {3, 60, 60}}}));
}

TEST(Nccl, SplitsAndLateCommunicatorsAreTheSameOnAllMembers) {
  // With torchrun's variables, with none as under torch.multiprocessing, and with one Slurm task's for all.
  for (const std::string variables : {kTorchrun, "", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"}) {
    const Traced traced(job("splits", 4, variables));
    ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
    ASSERT_EQ(traced.table.ranks.size(), 4U) << variables;
    const auto used = [&](int rank, std::size_t index) {
      return operations_named(traced.table, rank, "ncclAllReduce").at(index).communicator;
    };
    const auto members = [&](trace::CommunicatorId id) { return traced.table.communicators[id].members; };
    EXPECT_THAT(members(used(0, 0)), ElementsAre(0, 2));
    EXPECT_THAT(members(used(2, 1)), ElementsAre(0, 2));
    EXPECT_NE(used(0, 0), used(0, 1));
    EXPECT_THAT(members(used(3, 0)), ElementsAre(1, 3));
    EXPECT_EQ(used(0, 2), used(3, 1));
    EXPECT_NE(used(0, 2), operations_named(traced.table, 0, "ncclCommSplit").at(0).communicator);
  }
}

TEST(Nccl, OneProcessCanBeSeveralRanks) {
  const Traced traced({traced_program("nccl_linked"), "all", "0", "4"});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  ASSERT_EQ(traced.table.ranks.size(), 4U);
  const std::vector<Operation> own = operations_named(traced.table, 3, "ncclAllReduce");
  ASSERT_EQ(own.size(), 1U);
  EXPECT_EQ(own[0].bytes, 8U);
  EXPECT_THAT(traced.table.communicators[own[0].communicator].members, ElementsAre(1, 3));
  EXPECT_THAT(trace::summarize(traced.table),
              AllOf(::testing::SizeIs(2), Each(Field(&trace::SummaryRow::calls, 2U))));
}

TEST(Nccl, ARankThatSkipsACollectiveShowsThoughEveryCallHasReturned) {
  const RunningTrace running(job("skip", 3), {}, {{"STAY", "1"}});
  ASSERT_TRUE(eventually([&] {
    const trace::EventTable table = running.read();
    const auto issued = [&](int rank) { return operations_named(table, rank, "ncclAllReduce").size(); };
    return issued(0) == 3 && issued(1) == 2 && issued(2) == 3;
  }));
  usleep(100000);
  EXPECT_TRUE(trace::probe_progress(running.path()).waiting);
  EXPECT_THAT(culprits(running.read()), ElementsAre(1));
}

TEST(Nccl, WorkThatAllHaveQueuedIsNotWaiting) {
  const RunningTrace running(job("steps", 2), {}, {{"STAY", "1"}});
  ASSERT_TRUE(eventually([&] {
    const trace::EventTable table = running.read();
    return operations_named(table, 0, "ncclAllReduce").size() +
               operations_named(table, 1, "ncclAllReduce").size() ==
           60;
  }));
  EXPECT_TRUE(eventually([&] { return !trace::probe_progress(running.path()).waiting; }));
  const std::uint64_t count = trace::probe_progress(running.path()).count;
  usleep(50000);
  EXPECT_EQ(trace::probe_progress(running.path()).count, count) << "a watchdog's questions are no progress";
}

TEST(Nccl, TheNewestCallsKeepAllTheirArguments) {
  const Traced traced(job("newest", 2), {}, {{"STAND_IN_PROFILER", "5"}});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(sums_of(traced.table, 0), (Sums{{"ncclAllReduce", {1, 20, 20}}}));
  EXPECT_EQ(spans_named(traced.table, 0, "ncclPutSignal").size(), 1U);
  EXPECT_TRUE(traced.table.ranks.at(0).has_unseen_work);
}

class Plugin : public ::testing::TestWithParam<int> {
 protected:
  static Environment version(Environment more = {}) {
    more["STAND_IN_PROFILER"] = std::to_string(GetParam());
    return more;
  }
};
INSTANTIATE_TEST_SUITE_P(Version, Plugin, ::testing::Values(3, 4, 5), ::testing::PrintToStringParamName());

TEST(PluginEvents, GiveDeviceTimeForEachChannelAndOperation) {
  for (const std::string tick : {"1", "10"}) {
    const Traced traced(job("steps", 2), {}, {{"STAND_IN_PROFILER", "5"}, {"STAND_IN_TICK_NS", tick}});
    ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
    const trace::EventTable& table = traced.table;
    EXPECT_EQ(sums_of(table, 1, true), (Sums{{"ncclAllReduce", {30, 30'000'000, 30'000'000}}}));
    const std::vector<Operation> calls = operations_named(table, 1, "ncclAllReduce");
    const std::vector<Operation> kernels = operations_named(table, 1, "ncclAllReduce", true);
    ASSERT_EQ(kernels.size(), 30U);
    EXPECT_THAT(table.communicators[kernels[0].communicator].members, ElementsAre(0, 1));
    for (std::size_t index = 0; index < kernels.size(); ++index) {
      const Operation& kernel = kernels[index];
      EXPECT_EQ(std::pair(kernel.sequence, kernel.state), std::pair(index, State::kCompleted));
      EXPECT_GE(kernel.begin, calls[index].begin);
      EXPECT_LT(kernel.end, table.ranks.at(1).ending.time);
      EXPECT_NEAR(kernel.end - kernel.begin, 700 * kMicrosecond, kMicrosecond) << tick;
    }
    std::vector<ShownSpan> channel = spans_named(table, 1, "ncclAllReduce");
    std::erase_if(channel, [](const ShownSpan& span) { return span.track != "GPU channel 1"; });
    ASSERT_EQ(channel.size(), 30U);
    EXPECT_THAT(channel[0].arguments,
                IsSupersetOf(Arguments{{"algorithm", "RING"}, {"protocol", "SIMPLE"}, {"timed_by", "GPU"}}));
    EXPECT_THAT(spans_named(table, 1, "step"), IsEmpty());
    EXPECT_NEAR(channel[0].end - channel[0].begin, 600 * kMicrosecond, 1);
    const trace::SummaryRow row = trace::summarize(table).back();
    EXPECT_EQ(row.timing, trace::Timing::kDevice);
    EXPECT_NEAR(row.seconds.value(), 60 * 700e-6, 1e-6);
    EXPECT_NEAR(row.algorithm_bandwidth.value(), 1e6 / 700e3, 0.01);
  }
}

TEST_P(Plugin, SeesAStaticLibraryAndItsNetworkSteps) {
  const Traced traced(job("operations", 2, "", "nccl_static"), {"--nccl-events", "all"}, version());
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_THAT(sums_of(traced.table, 1), IsEmpty());
  Sums sums = sums_of(traced.table, 1, true);
  EXPECT_EQ(sums.empty(), GetParam() < 5) << "kernel events can kill a job before version 5";
  for (const std::string name : {"ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclReduce"})
    EXPECT_EQ(sums[name], GetParam() < 5 ? Sum() : known_operations(1).at(name)) << name;

  // Another process's transfers are left out.
  const std::vector<ShownSpan> transfers = spans_named(traced.table, 1, "ncclAllReduce send");
  ASSERT_EQ(transfers.size(), 12U);
  EXPECT_THAT(transfers[3].arguments,
              IsSupersetOf(Arguments{{"peer", "0"}, {"channel", "1"}, {"steps", "2"}, {"sequence", "3"}}));
  const std::vector<ShownSpan> steps = spans_named(traced.table, 1, "on the network");
  ASSERT_EQ(steps.size(), 2U * 28);
  EXPECT_EQ(steps[1].arguments.contains("bytes") ? steps[1].arguments.at("bytes") : "unknown",
            GetParam() == 3 ? "unknown" : "1001");
}

TEST_P(Plugin, AsksAnOldRcclForNothing) {
  const Traced traced(
      {plain_python(), "-c", "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).run(b'steps', 1, 2))",
       traced_program("libextension.so")},
      {"--nccl-events", "all"}, version());
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(spans_named(traced.table, 1, "ncclAllReduce send").size(), GetParam() < 5 ? 0U : 30U);
}

TEST(PluginEvents, ThatBeginBeforeTheirCallsAreLeftOutWhateverTheCause) {
  const Environment version = {{"STAND_IN_PROFILER", "5"}};
  EXPECT_EQ(Traced(job("paced", 2), {}, version).table.notes.size(), 0U);
  const Traced traced(job("paced", 2, std::string(kTorchrun) + " STAND_IN_STALE=10"), {}, version);
  EXPECT_THAT(sums_of(traced.table, 0, true), IsEmpty());
  EXPECT_THAT(operations_named(traced.table, 0, "ncclAllReduce", true), IsEmpty());
  EXPECT_THAT(traced.table.notes, ElementsAre(HasSubstr("the times of earlier ones")));
  EXPECT_TRUE(traced.table.ranks.at(0).has_unseen_work);
}

TEST(PluginEvents, CanBeChosenOrTurnedOff) {
  const Environment version = {{"STAND_IN_PROFILER", "5"}};
  const Traced proxy(job("skip", 2), {"--nccl-events", "proxy"}, version);
  EXPECT_EQ(spans_named(proxy.table, 0, "ncclAllReduce send").size(), 3U);
  EXPECT_THAT(spans_named(proxy.table, 0, "step"), IsEmpty());
  EXPECT_THAT(sums_of(proxy.table, 0, true), IsEmpty());

  const Traced none(job("skip", 2, "", "nccl_static"), {"--nccl-events", "none"}, version);
  EXPECT_EQ(none.ran.status, 0);
  EXPECT_THAT(none.ran.err, AllOf(HasSubstr("Nothing was recorded"), HasSubstr("linked statically")));
}

}  // namespace
}  // namespace paceline::testing
