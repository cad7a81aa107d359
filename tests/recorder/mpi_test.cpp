#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "recorder/traced.h"
#include "trace/analysis/diagnose.h"
#include "trace/capture.h"

namespace paceline::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using trace::Fate;
using trace::Operation;
using trace::State;
using Arguments = std::map<std::string, std::string>;

class Mpi : public ::testing::TestWithParam<std::string> {
 protected:
  static bool is_mpich() { return GetParam() == "mpich"; }

  static Words job(int ranks, const Words& arguments,
                   const std::string& program = traced_program(GetParam())) {
    Words words = {is_mpich() ? "mpirun.mpich" : "mpirun.openmpi", "-n", std::to_string(ranks), program};
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
  }
};
INSTANTIATE_TEST_SUITE_P(Both, Mpi, ::testing::Values("open_mpi", "mpich"),
                         [](const auto& each) { return each.param; });

void expect_all_completed(const trace::EventTable& table) {
  for (const auto& [number, rank] : table.ranks) {
    for (const Operation& operation : rank.operations) {
      ASSERT_EQ(operation.state, State::kCompleted) << table.names[table.call_of(operation).name];
      ASSERT_GE(operation.end, operation.begin);
    }
    EXPECT_EQ(rank.ending.fate, Fate::kExited);
  }
  EXPECT_THAT(table.warnings(), IsEmpty());
}

TEST_P(Mpi, HangTimeoutSparesRanksThatWaitInInitForALateStarter) {
  const TempDir folder;
  Words words =
      job(3, {"-c", R"(mkdir late && sleep 4.5; exec "$0" collectives)", traced_program(GetParam())}, "sh");
  words.insert(words.begin(), {"run", "--hang-timeout", "3s", "--out", "out", "--"});
  const Ran ran = run_paceline(words, open_mpi_environment(), folder.path());
  EXPECT_EQ(ran.status, 0) << ran.out;
  EXPECT_TRUE(fs::exists(folder / "late"));
}

TEST_P(Mpi, CollectivesHaveTheirKnownCountsAndBytes) {
  const Traced traced(job(3, {"collectives"}));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  for (const std::uint64_t rank : {0, 1, 2}) {
    const auto on = [&](std::uint64_t root, std::uint64_t bytes) { return rank == root ? bytes : 0; };
    const std::uint64_t own = rank + 1;
    const std::uint64_t neighbours = rank == 1 ? 2 : 1;
    const Sums expected = {{"MPI_Allreduce", {5, 4000, 4000}},
                           {"MPI_Barrier", {1, 0, 0}},
                           {"MPI_Bcast", {1, on(1, 28), 28 - on(1, 28)}},
                           {"MPI_Reduce", {1, 12, on(2, 12)}},
                           {"MPI_Gather", {1, 10, on(0, 30)}},
                           {"MPI_Scatter", {1, on(0, 48), 16}},
                           {"MPI_Allgather", {1, 24, 72}},
                           {"MPI_Alltoall", {1, 96, 96}},
                           {"MPI_Reduce_scatter_block", {1, 108, 36}},
                           {"MPI_Scan", {1, 44, 44}},
                           {"MPI_Gatherv", {1, 4 * own, on(1, 24)}},
                           {"MPI_Scatterv", {1, on(1, 24), 4 * own}},
                           {"MPI_Allgatherv", {1, 8 * own, 48}},
                           {"MPI_Alltoallv", {1, 24, 12 * own}},
                           {"MPI_Alltoallw", {1, 12, 6 * own}},
                           {"MPI_Reduce_scatter", {1, 24, 4 * own}},
                           {"MPI_Ibcast", {1, on(0, 240), 240 - on(0, 240)}},
                           {"MPI_Ibarrier", {1, 0, 0}},
                           {"MPI_Neighbor_allgather", {1, 4 * neighbours, 4 * neighbours}}};
    EXPECT_EQ(sums_of(traced.table, static_cast<int>(rank)), expected) << "rank " << rank;
    EXPECT_EQ(operations_named(traced.table, static_cast<int>(rank), "MPI_Ibarrier").at(0).sequence, 21U);
  }
  expect_all_completed(traced.table);
  EXPECT_THAT(spans_named(traced.table, 2, "MPI_Reduce").at(0).arguments,
              IsSupersetOf(Arguments{{"count", "3"},
                                     {"datatype", "MPI_FLOAT"},
                                     {"op", "MPI_MAX"},
                                     {"root", "2"},
                                     {"comm", "MPI_COMM_WORLD"},
                                     {"sequence", "7"},
                                     {"bytes_received", "12"},
                                     {"result", "MPI_SUCCESS"}}));
  EXPECT_THAT(traced.ran.err, HasSubstr("MPI_Allreduce"));
}

TEST_P(Mpi, MessagesCountWhatReallyCameAndAreNumberedForEachPair) {
  const Traced traced(job(3, {"messages"}));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  const Sums expected = {{"MPI_Barrier", {1, 0, 0}},
                         {"MPI_Send", {1, 40, 0}},
                         {"MPI_Irecv", {1, 0, 40}},
                         {"MPI_Isend", {4, 12, 0}},
                         {"MPI_Recv", {4, 0, 12}},
                         {"MPI_Sendrecv (send)", {1, 16, 0}},
                         {"MPI_Sendrecv (receive)", {1, 0, 16}},
                         {"MPI_Startall (send)", {3, 96, 0}},
                         {"MPI_Startall (receive)", {3, 0, 96}},
                         {"MPI_Issend", {1, 9, 0}},
                         {"MPI_Mrecv", {1, 0, 9}}};
  const auto messages = [&](int rank, trace::OperationKind kind, int peer) {
    std::vector<std::tuple<std::uint64_t, int, std::uint64_t>> found;
    for (const Operation& operation : traced.table.ranks.at(rank).operations) {
      if (traced.table.kind_of(operation) == kind && operation.peer == peer &&
          operation.sequence != trace::kNoSequence)
        found.emplace_back(operation.sequence, operation.tag, operation.bytes);
    }
    return found;
  };
  for (const int rank : {0, 1, 2}) {
    EXPECT_EQ(sums_of(traced.table, rank), expected);
    const auto sent = messages(rank, trace::OperationKind::kSend, (rank + 1) % 3);
    ASSERT_EQ(sent.size(), 10U);
    EXPECT_EQ(std::get<0>(sent.back()), 9U);
    EXPECT_EQ(sent, messages((rank + 1) % 3, trace::OperationKind::kReceive, rank));
    const trace::Rank& whole = traced.table.ranks.at(rank);
    EXPECT_EQ(whole.operations.at(whole.waits.at(0).operation).tag, 5);
  }
  expect_all_completed(traced.table);
}

TEST_P(Mpi, CommunicatorsAreTheSameOnAllTheirMembers) {
  const Traced traced(job(4, {"communicators"}));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  const auto used = [&](int rank, const std::string& name, std::size_t index = 0) {
    return operations_named(traced.table, rank, name).at(index).communicator;
  };
  const auto members = [&](trace::CommunicatorId id) { return traced.table.communicators[id].members; };
  EXPECT_THAT(members(used(0, "MPI_Allreduce")), ElementsAre(2, 0));
  EXPECT_THAT(members(used(1, "MPI_Allreduce")), ElementsAre(3, 1));
  EXPECT_THAT(members(used(1, "MPI_Barrier")), ElementsAre(1, 2, 3));
  EXPECT_EQ(used(0, "MPI_Allreduce"), used(2, "MPI_Allreduce"));
  EXPECT_EQ(used(1, "MPI_Bcast", 1), used(3, "MPI_Bcast", 1));
  EXPECT_NE(used(1, "MPI_Bcast", 0), used(1, "MPI_Bcast", 1));

  const Operation across = operations_named(traced.table, 2, "MPI_Send").at(0);
  EXPECT_EQ(across.communicator, used(1, "MPI_Recv"));
  EXPECT_EQ(traced.table.communicators[across.communicator].rank_at(across.peer), 1);
  EXPECT_EQ(sums_of(traced.table, 2).at("MPI_Bcast"), (Sum{3, 8 + 16, 0}));
  EXPECT_EQ(sums_of(traced.table, 0).at("MPI_Bcast"), (Sum{3, 0, 8}));
  EXPECT_EQ(sums_of(traced.table, 1).at("MPI_Bcast"), (Sum{3, 0, 8 + 16}));
  expect_all_completed(traced.table);
}

TEST_P(Mpi, BytesAreRightPastFourGibibytes) {
  const Traced traced(job(1, {"huge"}));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(sums_of(traced.table, 0).at("MPI_Bcast").sent,
            std::uint64_t{5 + 8 + (is_mpich() ? 12U : 0U)} << 30);
}

TEST_P(Mpi, ErrorsReachTheProgramAndTheTrace) {
  const Traced traced(job(1, {"errors"}));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(spans_named(traced.table, 0, "MPI_Send").at(0).arguments.at("result"), "error class 3");
  EXPECT_THAT(sums_of(traced.table, 0), IsEmpty());
}

TEST_P(Mpi, ThreadsShareOneNumbering) {
  const Traced traced(job(1, {"threads"}));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(sums_of(traced.table, 0), (Sums{{"MPI_Irecv", {800, 0, 6400}}, {"MPI_Isend", {800, 6400, 0}}}));
  std::set<std::uint64_t> numbers;
  for (const Operation& operation : operations_named(traced.table, 0, "MPI_Isend"))
    numbers.insert(operation.sequence);
  EXPECT_EQ(numbers.size(), 800U);
  expect_all_completed(traced.table);
}

TEST_P(Mpi, FortranIsSeenOnce) {
  const TempDir folder;
  const Ran built = run({is_mpich() ? "mpif90.mpich" : "mpif90.openmpi",
                         source_dir() / "tests/recorder/programs/sum.f90", "-o", folder / "sum"});
  ASSERT_EQ(built.status, 0) << built.err;
  const Traced traced(job(2, {}, folder / "sum"));
  EXPECT_EQ(sums_of(traced.table, 1), (Sums{{"MPI_Allreduce", {1, 40, 40}}, {"MPI_Ibarrier", {1, 0, 0}}}));
  expect_all_completed(traced.table);
}

TEST_P(Mpi, ALibraryOpenedByHandleIsSeen) {
  const std::string script =
      "import ctypes, sys\n"
      "mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL if 'mpich' not in sys.argv[1] else "
      "ctypes.RTLD_LOCAL)\n"
      "world = 0x44000000 if 'mpich' in sys.argv[1] else mpi.ompi_mpi_comm_world\n"
      "mpi.MPI_Init(None, None); mpi.MPI_Barrier(world); mpi.MPI_Finalize()\n";
  const Traced traced(job(2, {"-c", script, is_mpich() ? "libmpich.so.12" : "libmpi.so.40"}, plain_python()));
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  EXPECT_EQ(sums_of(traced.table, 1), (Sums{{"MPI_Barrier", {1, 0, 0}}}));
}

TEST_P(Mpi, TheHotPathMakesNoSystemCall) {
  const Traced traced({traced_program(GetParam()), "quiet"}, {}, {{"OMPI_MCA_ess_singleton_isolated", "1"}});
  EXPECT_EQ(traced.ran.status, 42) << traced.ran.err;
  EXPECT_EQ(sums_of(traced.table, 0).at("MPI_Allreduce").calls, 200001U);
}

TEST_P(Mpi, ARankSevenSecondsIntoItsFirstLongPauseIsAwaitedAndNotYetHung) {
  const RunningTrace running(job(3, {"hang", "collective"}));
  const auto diagnose = [&](const std::string& more) {
    return run_paceline({"diagnose", running.path(), more});
  };
  ASSERT_TRUE(eventually([&] { return diagnose("--hang-after=7s").status == 1; }, 60));
  const Ran ran = diagnose("--json");
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.out, HasSubstr("waiting for rank 1"));
}

TEST_P(Mpi, ARankKilledInACollectiveLeavesEveryCallAndTheOpenOne) {
  RunningTrace running(job(3, {"hang", "collective"}));
  ASSERT_TRUE(eventually([&] {
    const trace::EventTable live = running.read();
    return operations_named(live, 0, "MPI_Allreduce").size() == 101 &&
           operations_named(live, 2, "MPI_Allreduce").size() == 101;
  }));
  const trace::EventTable live = running.read();
  EXPECT_EQ(live.ranks.at(1).ending.fate, Fate::kRunning);
  EXPECT_TRUE(trace::probe_progress(running.path()).waiting);
  // On a busy host the witness learns of all the deaths at once.
  kill(running.pid(), SIGSTOP);
  kill(live.ranks.at(2).pid, SIGKILL);
  usleep(200'000);
  kill(running.pid(), SIGCONT);
  EXPECT_FALSE(running.wait().ok());

  const trace::EventTable table = running.read();
  const std::vector<Operation> calls = operations_named(table, 2, "MPI_Allreduce");
  ASSERT_EQ(calls.size(), 101U);
  for (std::size_t index = 0; index < calls.size(); ++index) {
    EXPECT_EQ(calls[index].sequence, index);
    EXPECT_EQ(calls[index].state, index < 100 ? State::kCompleted : State::kUnfinished);
  }
  EXPECT_EQ(calls.back().bytes, 16U);
  EXPECT_EQ(spans_named(table, 2, "MPI_Allreduce").back().end, trace::kNoTime);
  EXPECT_EQ(sums_of(table, 2).at("MPI_Allreduce"), (Sum{100, 800, 800}));

  const trace::Ending& killed = table.ranks.at(2).ending;
  EXPECT_EQ(killed.fate, Fate::kVanished);
  ASSERT_NE(killed.time, trace::kNoTime);
  // MPICH kills the others at once, so only the witness can tell who was first.
  for (const int other : {0, 1}) {
    const trace::Ending& ending = table.ranks.at(other).ending;
    EXPECT_TRUE(ending.fate != Fate::kVanished || ending.time == trace::kNoTime ||
                ending.time > killed.time + 10 * trace::kMicrosecond);
  }
}

TEST_P(Mpi, AWaitOrALongPollShowsItsRequest) {
  for (const std::string how : {"wait", "poll"}) {
    const RunningTrace running(job(2, {"hang", how}));
    trace::EventTable table;
    ASSERT_TRUE(eventually([&] {
      table = running.read();
      return table.ranks.size() == 2 && !table.ranks.at(0).waits.empty() &&
             table.ranks.at(1).operations.back().state == State::kCompleted;
    })) << how;
    const trace::Wait wait = table.ranks.at(0).waits.back();
    const Operation& awaited = table.ranks.at(0).operations.at(wait.operation);
    EXPECT_EQ(wait.end, trace::kNoTime);
    EXPECT_EQ(std::tuple(awaited.peer, awaited.tag, awaited.state), std::tuple(1, 42, State::kUnfinished));
    EXPECT_EQ(table.ranks.at(0).dropped, 0U);
    const std::uint64_t count = trace::probe_progress(running.path()).count;
    EXPECT_TRUE(eventually([&] { return trace::probe_progress(running.path()).waiting; }));
    usleep(50000);
    EXPECT_EQ(trace::probe_progress(running.path()).count, count);
    EXPECT_FALSE(trace::probe_progress(running.path()).connecting);
  }
}

TEST_P(Mpi, AnAbortIsRecordedWithItsCode) {
  const Traced traced(job(2, {"abort"}));
  EXPECT_EQ(traced.ran.status, 7);
  const trace::Ending& ending = traced.table.ranks.at(1).ending;
  EXPECT_EQ(std::pair(ending.fate, ending.code), std::pair(Fate::kAborted, 7));
}

TEST_P(Mpi, TwoLaunchesIntoOneFolderStayApart) {
  const std::string launch = is_mpich() ? "mpirun.mpich -n 3 \"$0\" " : "mpirun.openmpi -n 3 \"$0\" ";
  Traced traced({"sh", "-c", launch + "messages && " + launch + "collectives", traced_program(GetParam())});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  const auto barriers = [&](int rank) { return operations_named(traced.table, rank, "MPI_Barrier"); };
  EXPECT_NE(barriers(0).at(0).communicator, barriers(0).at(1).communicator);
  EXPECT_EQ(barriers(0).at(1).communicator, barriers(2).at(1).communicator);
  EXPECT_THAT(traced.table.notes, Contains(HasSubstr("More than one process was rank 0-2")));
  for (const Finding& finding : trace::diagnose(traced.table).findings)
    EXPECT_EQ(finding.kind, FindingKind::kStraggler) << finding.evidence;
}

TEST(Hpcc, TracesUnmodifiedOnFourRanks) {
  if (environment_variable("PACELINE_CONDA")) GTEST_SKIP() << "conda-forge has no hpcc";
  const TempDir folder;
  // A matrix of order 200 in blocks of 50, on a grid of 2 by 2.
  std::string input =
      "\n\nHPL.out\n8\n1\n200\n1\n50\n0\n1\n2\n2\n16."
      "0\n1\n2\n1\n4\n1\n2\n1\n1\n1\n1\n1\n1\n2\n64\n0\n0\n1\n8\n\n0\n\n0\n\n";
  folder.write("hpccinf.txt", input);
  const Traced traced({"mpirun.openmpi", "-n", "4", "--wdir", folder.path(), "hpcc"}, {"--full"});
  ASSERT_EQ(traced.ran.status, 0) << traced.ran.err;
  const std::string report = read_file(folder / "hpccoutf.txt");
  EXPECT_THAT(report, HasSubstr("Success=1"));
  EXPECT_THAT(report, HasSubstr("HPL_N=200"));
  ASSERT_EQ(traced.table.ranks.size(), 4U);
  expect_all_completed(traced.table);

  // Nothing here knows hpcc's figures, but what one rank sent another must have received.
  Sum sent;
  Sum received;
  for (const auto& [number, rank] : traced.table.ranks) {
    EXPECT_EQ(rank.dropped, 0U);
    for (const trace::Total& total : rank.totals) {
      const trace::OperationKind kind = traced.table.calls()[total.call].kind;
      if (!trace::is_point_to_point(kind)) continue;
      Sum& sum = kind == trace::OperationKind::kSend ? sent : received;
      sum.calls += total.calls;
      sum.sent += total.sent + total.received;
    }
  }
  EXPECT_GT(sent.calls, 1000U);
  EXPECT_EQ(sent, received);
}

}  // namespace
}  // namespace paceline::testing
