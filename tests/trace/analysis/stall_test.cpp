#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "support/places.h"
#include "trace/analysis/diagnose.h"
#include "trace/readers/load.h"
#include "trace/simulation/looked_job.h"
#include "trace/simulation/training.h"

namespace paceline::trace {
namespace {

using testing::asleep_in;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::in_collective;
using testing::LookedJob;
using testing::PlayedRank;
using testing::PlayedThread;
using ::testing::StartsWith;
using testing::TempDir;
using ::testing::ThrowsMessage;

/// A job in which all ranks but one do the same.
LookedJob job_with(int odd_rank, PlayedRank odd, const PlayedThread& others = in_collective(),
                   std::size_t size = 4) {
  LookedJob job{.ranks = std::vector<PlayedRank>(size, {{others}})};
  job.ranks[static_cast<std::size_t>(odd_rank)] = std::move(odd);
  return job;
}

Diagnosis judged(const LookedJob& job, const DiagnoseOptions& options = {}) {
  const TempDir folder;
  job.write(folder.path());
  EventTable table = load(folder.path());
  return diagnose(table, options);
}

/// One of the three answers: a finding's headline, "none" or "cannot tell".
std::string answer(const Diagnosis& diagnosis) {
  if (!diagnosis.findings.empty()) return join(mapped(diagnosis.findings, headline), "; ");
  return std::ranges::count(diagnosis.unmeasured, FindingKind::kHang, &Unmeasured::kind) > 0 ? "cannot tell"
                                                                                             : "none";
}
std::string answer(const LookedJob& job) { return answer(judged(job)); }

std::string top_frame(const Diagnosis& diagnosis) {
  return to_json(diagnosis.findings.at(0).details["culprits"][0]["stack"][0]);
}

PlayedThread spinning(PlayedThread thread) {
  thread.states = "R";
  thread.system_call = "";
  thread.cpu_seconds = 5;
  return thread;
}

PlayedThread waking(PlayedThread thread, bool loops = false) {
  thread.wakeups = 6;
  thread.cpu_seconds = 0.01;
  thread.loops = loops;
  return thread;
}

PlayedThread awaiting_gpu() {
  return spinning({.python = {{"main /job/train.py 50"}},
                   .native = {{"0x1f libcuda.so.1", "cudaStreamSynchronize libcudart.so.12",
                               "_PyEval_EvalFrameDefault python3"}}});
}

PlayedThread in_mpi(const std::string& function) {
  return spinning(
      {.native = {{"opal_progress libopen-pal.so.40", function + " libmpi.so.40", "main app app.c 30"},
                  {"0x2b mca_btl_vader.so", function + " libmpi.so.40", "main app app.c 30"}}});
}

std::string ras_with_rank_3_at(int count) {
  return fmt::format(
      "Job summary\n(total)\n 2 2 1 4 4\nCommunicators...\n 0 1 2 2 4 4 RUNNING MISMATCH\nWarnings\n"
      "#0-0 (00ab) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
      "  3 ranks have launched up to operation {}\n"
      "  Rank 3 has launched up to operation {} -- GPU 1 managed by process 1100 on node 192.0.2.1\n",
      count + 1, count);
}

TEST(Stall, TheAnswerComesFirstAndFollowsAWaitIntoTheDataLoader) {
  LookedJob job = job_with(
      5, {{testing::awaiting_loader()}, {testing::loader_worker(false), testing::loader_worker(true)}},
      in_collective(), 64);
  const Diagnosis diagnosis = judged(job);
  ASSERT_EQ(answer(diagnosis), "hang by rank 5");
  EXPECT_THAT(
      diagnosis.findings[0].evidence,
      StartsWith("Rank 5 on node2 has not moved for 6 s. Its data loader is in `__getitem__` (train.py:20). "
                 "The other 63 wait in `all_reduce` (train.py:46)."));
  EXPECT_EQ(top_frame(diagnosis), R"({"function":"__getitem__","file":"/job/train.py","line":20})");
  const auto ranks = [](const MergedStack& each) { return each.of + " " + range_list(each.ranks); };
  EXPECT_THAT(mapped(diagnosis.stacks, ranks),
              ElementsAre("main 5", "main 0-4, 6-63", "helper 5", "helper 5"));
}

TEST(Stall, ALoaderThatIsOnlySlowIsAtWork) {
  PlayedThread worker = spinning(testing::loader_worker(true));
  worker.python.push_back(worker.python.front());
  worker.python.back().insert(worker.python.back().begin(), "decode /job/images.py 7");
  const Diagnosis diagnosis = judged(job_with(1, {{testing::awaiting_loader()}, {worker}}));
  EXPECT_EQ(answer(diagnosis), "cannot tell");
  EXPECT_THAT(diagnosis.notes, Contains(StartsWith("Rank 1 on node0 is at work.")));
}

TEST(Stall, TheHolderOfTheGilIsBlamedAlthoughTheMainThreadStandsInACollective) {
  PlayedThread main = waking(in_collective());
  main.native = {{"pthread_cond_timedwait libc.so.6", "PyEval_RestoreThread python3",
                  "_PyEval_EvalFrameDefault python3"}};
  const PlayedThread holder = spinning({.python = {{"parse /job/train.py 9"}}, .holds_gil = true});
  const Diagnosis diagnosis = judged(job_with(2, {{main, holder}}));
  ASSERT_EQ(answer(diagnosis), "hang by rank 2");
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("holds the GIL in `parse` (train.py:9)"));

  LookedJob beside_a_busy_logger = job_with(1, {{asleep_in("load", 12)}});
  beside_a_busy_logger.ranks[3].threads.push_back(holder);
  EXPECT_EQ(answer(beside_a_busy_logger), "hang by rank 1");
}

TEST(Stall, AJoinLeadsToTheThreadThatIsStuck) {
  const PlayedThread main{
      .python = {{"join /env/lib/python3.12/threading.py 1149", "main /job/train.py 30"}}};
  const PlayedThread locked{.python = {{"transfer /job/train.py 14"}},
                            .native = {{"PyThread_acquire_lock_timed python3"}}};
  const Diagnosis diagnosis = judged(job_with(0, {{main, waking(asleep_in("monitor", 5)), locked}}));
  ASSERT_EQ(answer(diagnosis), "hang by rank 0");
  EXPECT_THAT(diagnosis.findings[0].evidence, HasSubstr("waits for a lock in `transfer` (train.py:14)"));

  const LookedJob trains_in_a_thread = job_with(3, {{asleep_in("load", 12)}}, main);
  LookedJob job = trains_in_a_thread;
  for (const std::size_t rank : {0, 1, 2}) job.ranks[rank].threads.push_back(in_collective());
  EXPECT_EQ(answer(job), "hang by rank 3");
}

TEST(Stall, ThreadsInTheBackgroundHideNoHangAndABusyChildIsNone) {
  const PlayedThread blocked{
      .python = {{"wait /env/lib/python3.12/threading.py 359", "main /job/train.py 39"}}};
  const PlayedThread monitor =
      waking({.python = {{"monitor /job/train.py 5"}, {"query /job/train.py 2", "monitor /job/train.py 4"}}});
  for (const PlayedThread& other : {monitor, in_collective("recv", 38)}) {
    const Diagnosis diagnosis = judged(job_with(1, {{blocked, other}}));
    ASSERT_EQ(answer(diagnosis), "hang by rank 1");
    EXPECT_THAT(top_frame(diagnosis), HasSubstr("threading.py"));
  }
  const PlayedThread compiler = spinning({.native = {{"main cc1plus"}}});
  EXPECT_EQ(answer(job_with(1, {{blocked}, {compiler}})), "cannot tell");
}

TEST(Stall, AJobThatEndsDuringTheLookIsNotSaidToMove) {
  const TempDir folder;
  job_with(1, {{asleep_in("load", 12)}}).write(folder.path());
  for (const fs::path& file : folder_entries(folder.path()))
    write_file_atomically(file, replaced(read_file(file), R"("is_fleeting":false)", R"("is_fleeting":true)"));
  const Diagnosis diagnosis = diagnose_path(folder.path());
  EXPECT_EQ(answer(diagnosis), "cannot tell");
  EXPECT_THAT(diagnosis.notes,
              Contains(HasSubstr("Rank 1 on node0 ended during the look. It was mostly in `load`")));
}

TEST(Stall, StagesThatDifferByDesignAreNotBlamed) {
  LookedJob job{{{{in_collective("send", 50)}},
                 {{in_collective("recv", 44)}},
                 {{asleep_in("stage", 12)}},
                 {{in_collective("recv", 60)}}}};
  EXPECT_EQ(answer(job), "hang by rank 2");
  job.ranks[2] = {{in_collective("recv", 44)}};
  EXPECT_EQ(answer(job), "hang, rank unknown");
}

TEST(Stall, AJobThatMovesHasNoFinding) {
  PlayedThread trainer = waking(in_collective(), true);
  trainer.python.push_back({"forward /job/model.py 8", "main /job/train.py 44"});
  EXPECT_EQ(answer(job_with(1, {{trainer}}, trainer)), "none");
  EXPECT_EQ(answer(job_with(1, {{asleep_in("spare", 3)}}, trainer)), "cannot tell");
  // Every sample is alike, and only the loop's counter shows the steps.
  EXPECT_EQ(answer(job_with(1, {{waking(asleep_in("slow", 3), true)}}, waking(in_collective(), true))),
            "none");
  // Not even that does, but all have woken up.
  EXPECT_EQ(answer(job_with(1, {{waking(asleep_in("slow", 3))}}, waking(in_collective()))), "cannot tell");
  PlayedThread sleeper = waking(asleep_in("poll", 3), true);
  EXPECT_EQ(answer(job_with(1, {{sleeper}})), "hang by rank 1");
  sleeper.advances = true;
  EXPECT_EQ(answer(job_with(1, {{sleeper}})), "cannot tell");
}

TEST(Stall, ARankThatComputesIsNoHangUntilTheLookIsLong) {
  LookedJob job = job_with(0, {{spinning({.python = {{"evaluate /job/train.py 70"}}, .loops = true})}});
  EXPECT_EQ(answer(job), "cannot tell");
  EXPECT_EQ(answer(judged(job, {.stopped = StopReason::kHang})), "hang by rank 0");
  job.node.seconds = 301;
  EXPECT_EQ(answer(job), "hang by rank 0");
}

TEST(Stall, AShortLookCallsNoHang) {
  LookedJob job = job_with(0, {{asleep_in("load", 12)}});
  job.node.seconds = 1;
  EXPECT_EQ(answer(job), "cannot tell");
  EXPECT_EQ(answer(judged(job, {.stopped = StopReason::kHang})), "hang by rank 0");
  job.node.seconds = 6;
  EXPECT_EQ(answer(judged(job, {.hang_after = 60 * kSecond})), "cannot tell");
}

TEST(Stall, RanksThatAllRestMayBeMeantTo) {
  EXPECT_EQ(answer(job_with(0, {{asleep_in("step", 9)}}, asleep_in("step", 9))), "cannot tell");
  const PlayedThread reader{.python = {{"load /job/train.py 9"}}, .states = "D", .system_call = "read"};
  EXPECT_EQ(answer(job_with(0, {{reader}}, reader)), "hang, rank unknown");
  EXPECT_EQ(answer(judged(job_with(0, {{reader}}, reader), {.stopped = StopReason::kTimeLimit})),
            "cannot tell");
  EXPECT_EQ(answer(job_with(0, {{spinning(reader)}}, spinning(reader))), "cannot tell");
}

TEST(Stall, MostRanksMayWaitInALibraryThatIsNotKnown) {
  const PlayedThread unknown{.python = {{"main /job/train.py 50"}},
                             .native = {{"syscall libc.so.6", "0x4 libxla.so"}}};
  EXPECT_EQ(answer(job_with(2, {{asleep_in("load", 12)}}, unknown)), "hang by rank 2");
  EXPECT_EQ(answer(job_with(2, {{asleep_in("load", 12)}}, spinning(unknown))), "cannot tell");
}

TEST(Stall, ANativeProgramIsJudgedPastTheInsidesOfMpi) {
  const PlayedRank sleeper{
      {{.native = {{"clock_nanosleep libc.so.6", "read_input app app.c 12", "main app app.c 28"}}}}};
  const Diagnosis diagnosis = judged(job_with(1, sleeper, in_mpi("MPI_Allreduce")));
  ASSERT_EQ(answer(diagnosis), "hang by rank 1");
  EXPECT_THAT(
      diagnosis.findings[0].evidence,
      HasSubstr("It sleeps in `read_input` (app.c:12). The other 3 wait in `MPI_Allreduce` (app.c:30)."));

  PlayedThread looping = in_mpi("MPI_Allreduce");
  looping.loops = true;
  EXPECT_EQ(answer(job_with(1, {{waking(sleeper.threads[0])}}, looping)), "none");
  PlayedThread polling = in_mpi("MPI_Test");
  polling.loops = true;
  EXPECT_EQ(answer(job_with(1, sleeper, polling)), "hang by rank 1");
  polling.native.push_back({"usleep libc.so.6", "main app app.c 31"});
  EXPECT_EQ(answer(job_with(1, sleeper, polling)), "hang by rank 1");
  EXPECT_EQ(answer(job_with(1, {{waking(sleeper.threads[0])}}, polling)), "cannot tell");

  EXPECT_EQ(answer(job_with(1, {{in_mpi("MPI_Finalize")}}, in_mpi("MPI_Recv"))), "hang by rank 1");
  const PlayedThread stencil = spinning(
      {.native = {{"relax app app.c 7", "main app app.c 28"}, {"relax app app.c 8", "main app app.c 28"}}});
  EXPECT_EQ(answer(job_with(1, {{stencil}}, in_mpi("MPI_Recv"))), "cannot tell");
}

TEST(Stall, AStoppedOrMissingRankIsAFinding) {
  PlayedThread stopped = in_collective();
  stopped.states = "T";
  EXPECT_EQ(answer(job_with(3, {{stopped}})), "hang by rank 3");
  EXPECT_EQ(answer(job_with(3, {{{.states = "T"}}}, {})), "hang by rank 3");
  EXPECT_EQ(answer(job_with(3, {{stopped}}, stopped)), "hang, rank unknown");

  LookedJob job = job_with(2, {});
  EXPECT_EQ(answer(job), "hang by rank 2");
  job.node.covers_job = false;
  const Diagnosis diagnosis = judged(job);
  ASSERT_EQ(answer(diagnosis), "hang, rank unknown");
  EXPECT_EQ(to_json(diagnosis.findings[0].details["suspects"]), "[2]");
  // The last rank of a job that is ending.
  EXPECT_EQ(answer(LookedJob{{{{asleep_in("upload", 90)}}, {}, {}, {}}}), "cannot tell");
}

TEST(Stall, TheRanksOfADamagedFileAreNotMissing) {
  const TempDir folder;
  job_with(0, {{in_collective()}}).write(folder.path());
  folder.write("stacks.node-1.json", read_file(folder / "stacks.node-1.json").substr(0, 200));
  const Diagnosis diagnosis = diagnose_path(folder.path());
  EXPECT_EQ(answer(diagnosis), "hang, rank unknown");
  EXPECT_THAT(diagnosis.warnings, ElementsAre(HasSubstr("stacks.node-1.json: it is cut short")));
}

TEST(Stall, RanksThatTellNoNumberAreCountedOnceOverAllNodes) {
  LookedJob job = job_with(3, {{asleep_in("load", 12)}});
  job.node.ranks_are_guessed = true;
  EXPECT_EQ(answer(job), "hang by rank 3");

  const TempDir folder;
  job.ranks = {{{in_collective()}}, {{asleep_in("load", 12)}}};
  job.write(folder.path());
  fs::rename(folder / "stacks.node-0.json", folder / "stacks.node-10.json");
  job.ranks[1] = job.ranks[0];
  job.write(folder.path());
  EXPECT_EQ(answer(diagnose_path(folder.path())), "hang by rank 3");
}

TEST(Stall, TwoLooksInOneFolderAndANewerFormatAreRefused) {
  const TempDir folder;
  job_with(0, {{in_collective()}}).write(folder.path());
  fs::copy_file(folder / "stacks.node-1.json", folder / "copy.json");
  EXPECT_THAT([&] { load(folder.path()); }, ThrowsMessage<InputError>(HasSubstr("several jobs")));
  const fs::path newer = folder.write("newer.json", R"({"paceline_look": 2})");
  EXPECT_THAT([&] { load(newer); }, ThrowsMessage<InputError>(HasSubstr("a newer Paceline")));
}

TEST(Stall, WithoutStacksTheStatesAreStillTold) {
  EXPECT_EQ(answer(job_with(0, {{{}}}, {}, 1)), "cannot tell");
  LookedJob job = job_with(1, {{{}}}, spinning({}));
  job.node.notes = {"kernel.yama.ptrace_scope is 1."};
  const Diagnosis diagnosis = judged(job);
  EXPECT_EQ(answer(diagnosis), "cannot tell");
  EXPECT_THAT(diagnosis.notes, Contains("kernel.yama.ptrace_scope is 1."));
  EXPECT_THAT(diagnosis.notes, Contains(HasSubstr("main thread of rank 1 on node0 has not run for 6 s")));
}

TEST(Stall, RasNamesTheRankAmongThoseThatAllWaitForTheirGpus) {
  LookedJob job = job_with(3, {{awaiting_gpu()}}, awaiting_gpu());
  EXPECT_EQ(answer(job), "hang, rank unknown");
  job.node.ras_reports = {ras_with_rank_3_at(40), ras_with_rank_3_at(40)};
  const Diagnosis diagnosis = judged(job);
  ASSERT_EQ(answer(diagnosis), "hang by rank 3");
  EXPECT_THAT(diagnosis.findings[0].hosts, ElementsAre("node1"));
  // RAS counts no messages, so a rank that waits for one may be behind through no fault of its own.
  job.ranks[3] = {{in_collective("recv")}};
  EXPECT_EQ(answer(job), "hang, rank unknown");
  job.ranks[3] = {{asleep_in("load", 12)}};
  job.node.ras_reports.back() = ras_with_rank_3_at(47);
  EXPECT_EQ(answer(job), "none");
}

/// Diagnoses a simulated straggler, rank 1, beside a profile in which it does `own` and its peers do
/// `others`.
Finding straggler_with(const PlayedRank& own, const PlayedThread& others) {
  EventTable table = testing::simulate({.tensor = 1,
                                        .pipeline = 1,
                                        .data = 4,
                                        .steps = 40,
                                        .fault = FindingKind::kStraggler,
                                        .culprits = {1}});
  LookedJob job = job_with(1, own, others);
  job.node.purpose = inspect::Purpose::kProfile;
  const TempDir folder;
  job.write(folder.path());
  kLookReader.supplement(folder_entries(folder.path()), table);
  return diagnose(table).findings.at(0);
}

TEST(Stall, AStragglersExtraTimeIsWhatItsPeersDoNotSpend) {
  const std::vector<std::string> forward = {"forward /job/model.py 8", "main /job/train.py 44"};
  const PlayedThread peer{.python = {forward, forward, in_collective().python[0]}};
  const PlayedThread slow{
      .python = {forward, forward, {"augment /job/train.py 31", "main /job/train.py 42"}}};
  const Finding finding = straggler_with({{slow}}, peer);
  EXPECT_THAT(
      finding.evidence,
      HasSubstr(
          "The extra time of rank 1 goes to `augment` (train.py:31): 33% of its 300 samples, against 0%"));
  EXPECT_EQ(finding.details["culprits"][0]["stack"][0]["line"].integer(), 31);

  const PlayedThread starved{.python = {forward, testing::awaiting_loader().python[0]}};
  EXPECT_THAT(straggler_with({{starved}, {testing::loader_worker(true)}}, peer).evidence,
              HasSubstr("its data loader, which is mostly in `__getitem__` (train.py:20)"));
  EXPECT_TRUE(straggler_with({{peer}}, peer).details["culprits"][0]["stack"].items().empty());
}

}  // namespace
}  // namespace paceline::trace
