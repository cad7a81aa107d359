#include <gmock/gmock.h>

#include <csignal>

#include "base/json.h"
#include "base/lists.h"
#include "base/process_table.h"
#include "base/text.h"
#include "inspect/ranks.h"
#include "launch/attach/faulty_job.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class AttachToMpi : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Both, AttachToMpi, ::testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

TEST_P(AttachToMpi, NamesEachFaultsRankAndLine) {
  FaultyJob job("faulty_job.c", 3);
  Environment variables = job.variables();
  variables.merge(open_mpi_environment());
  const Started mpirun(
      {"mpirun." + GetParam(), "-n", "3", build_dir() / ("test-bin/attached_" + GetParam()), kJobsSecret},
      variables);
  job.reach_by({std::to_string(mpirun.pid())});
  job.expect_healthy("data", 1);
  job.expect_each_named({"sleep", "spin", "lock", "stop", "stage"});
  job.expect_healthy("pipeline", 1);
  job.order("end");
  job.expect_right_results();
}

/// A MadeJob is a tree of real processes that a script starts. Its leaves are links to `sleep`.
class MadeJob {
 public:
  MadeJob(const std::string& script, int leaves)
      : shell_(command(script), {{"PATH", folder_.path().string() + ":" + plain_path()}}) {
    EXPECT_TRUE(eventually(
        [&] { return std::ssize(pids_of("work")) + std::ssize(pids_of("pt_data_worker")) == leaves; }));
  }

  int pid() const { return shell_.pid(); }
  std::vector<int> pids_of(const std::string& name) const {
    return those(descendants(pid()),
                 [&](int each) { return usage_of(each).value_or(ProcessUsage{}).name == name; });
  }

 private:
  std::vector<std::string> command(const std::string& script) const {
    const auto link = [&](const char* name, const char* program) {
      fs::create_symlink(*find_program(program), folder_ / name);
    };
    link("work", "sleep");
    link("pt_data_worker", "sleep");
    link("torchrun", "bash");
    return {"bash", "-c", script + "\nwait"};
  }

  TempDir folder_;
  Started shell_;
};

/// "0:work 0+pt_data_worker", where a plus marks a helper.
std::string outline(const inspect::FoundRanks& found) {
  return join(mapped(found.subjects,
                     [](const inspect::Subject& each) {
                       return std::to_string(each.rank) + (each.is_helper ? "+" : ":") +
                              usage_of(each.pid).value().name;
                     }),
              " ");
}

TEST(FindingRanks, TheInnermostLauncherCountsAndWrappersAreNoRanks) {
  const MadeJob job(R"(SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 torchrun -c 'for n in 0 2; do
    RANK=$((3 + n)) LOCAL_RANK=$n WORLD_SIZE=6 LOCAL_WORLD_SIZE=3 sh -c "(pt_data_worker 600 & exec work 600) | tee" &
    done; wait' &)",
                    4);
  const inspect::FoundRanks found = inspect::find_ranks({job.pid()});
  EXPECT_EQ(outline(found), "3:work 3+pt_data_worker 5:work 5+pt_data_worker");
  EXPECT_EQ(found.world_size, 6);
  EXPECT_FALSE(found.ranks_are_guessed);
  EXPECT_THAT(found.absent_ranks, ElementsAre(4));
}

TEST(FindingRanks, ALeftoverRankDoesNotHideMpiruns) {
  const MadeJob job(
      R"(RANK=0 WORLD_SIZE=1 bash -c 'for n in 0 1; do PMI_RANK=$n PMI_SIZE=2 work 600 & done; wait' &)", 2);
  EXPECT_EQ(outline(inspect::find_ranks({job.pid()})), "0:work 1:work");
}

TEST(FindingRanks, AFirstRankThatStartsTheOthersIsOneOfThem) {
  const MadeJob job("(for n in 1 2; do LOCAL_RANK=$n WORLD_SIZE=3 work 600 & done; exec work 600) &", 3);
  EXPECT_EQ(outline(inspect::find_ranks({job.pid()})), "0:work 1:work 2:work");
}

TEST(FindingRanks, RanksWithoutVariablesAreCounted) {
  const MadeJob job("work 600 & work 600 &", 2);
  const inspect::FoundRanks found = inspect::find_ranks({job.pid()});
  EXPECT_EQ(outline(found), "0:work 1:work");
  EXPECT_TRUE(found.ranks_are_guessed);
}

constexpr const char* kTwoJobs = R"(for job in a b; do
  torchrun -c 'for n in 0 1; do RANK=$n WORLD_SIZE=2 sh -c "pt_data_worker 600 & exec work 600" & done; wait' &
  done)";

TEST(FindingRanks, AHelperLeadsToItsOwnJobAndARootToNothingAboveIt) {
  const MadeJob job(kTwoJobs, 8);
  const int helper = job.pids_of("pt_data_worker").back();
  const auto jobs = inspect::find_jobs_around({helper});
  ASSERT_EQ(jobs.size(), 1U);
  EXPECT_EQ(outline(jobs[0].ranks), "0:work 0+pt_data_worker 1:work 1+pt_data_worker");
  EXPECT_THAT(mapped(jobs[0].ranks.subjects, &inspect::Subject::pid), ::testing::Contains(helper));
  EXPECT_EQ(inspect::find_ranks({job.pids_of("work").back()}).subjects.size(), 2U);
}

TEST(Attach, ListsSeveralJobsAndDoesNotMixThem) {
  const MadeJob job(kTwoJobs, 8);
  const Ran ran = run_paceline({"attach", std::to_string(job.pid())});
  EXPECT_EQ(ran.status, 2);
  EXPECT_THAT(ran.err, AllOf(HasSubstr("several jobs run"), HasSubstr("ranks 0, 1 of 2")));
}

TEST(Attach, AKilledPacelineLeavesNoAgentAndNoFolder) {
  const MadeJob job("RANK=0 WORLD_SIZE=1 work 600 &", 1);
  for (const int number : {SIGINT, SIGKILL}) {
    const TempDir scratch;
    const Started attach({paceline_program(), "attach", "--for", "10m", std::to_string(job.pid())},
                         {{"TMPDIR", scratch.path()}});
    ASSERT_TRUE(eventually([&] { return descendants(attach.pid()).size() >= 2; }));
    const std::vector<pid_t> helpers = descendants(attach.pid());
    kill(attach.pid(), number);
    for (const pid_t each : helpers)
      EXPECT_TRUE(eventually([&] { return !usage_of(each) || usage_of(each)->is_zombie; }));
    EXPECT_THAT(folder_entries(scratch.path()), IsEmpty());
  }
  const std::string status = read_system_file(process_path(job.pids_of("work").at(0), "status"));
  EXPECT_EQ(labelled_value(status, "State:"), "S (sleeping)");
}

TEST(Attach, TakesAFreshDumpThroughThePipeAndNeverAStaleOne) {
  const TempDir folder;
  const Started job({"sh", "-c", R"(RANK=0 "$@" & RANK=1 "$@" & wait)", "sh", plain_python(),
                     source_dir() / "tests/launch/attach/programs/piped_dump.py"},
                    {{"WORLD_SIZE", "2"},
                     {"TORCH_NCCL_DEBUG_INFO_PIPE_FILE", folder / "ask_"},
                     {"TORCH_FR_DUMP_TEMP_FILE", "dump_"}},
                    folder.path());
  ASSERT_TRUE(eventually([&] { return fs::exists(folder / "ready.0") && fs::exists(folder / "ready.1"); }));
  const Ran ran =
      run_paceline({"attach", "--for", "0.2s", "--out", folder / "out", std::to_string(job.pid())});
  ASSERT_THAT(folder_entries(folder / "out/flight-recorder"),
              ElementsAre(folder / "out/flight-recorder/rank-0"))
      << ran.err;
  EXPECT_THAT(read_file(folder / "out/flight-recorder/rank-0"), HasSubstr("fresh"));
  EXPECT_THAT(read_file(folder / "out/stacks.node-0.json"), HasSubstr("and gave none"));
}

TEST(Attach, RefusesBadInputBeforeItLooks) {
  const TempDir full;
  full.write("kept", "");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{}, "say which job"},
      {{"train.py"}, "is no pid"},
      {{"2000000000"}, "no process 2000000000"},
      {{"2000000000", "--job", "1"}, "only one of"},
      {{"--job", "1;id"}, "is no job id"},
      {{"--job", "1", "--target", "kubernetes"}, "must be slurm"},
      {{"--target", "slurm"}, "must be ssh"},
      {{"--pods", " "}, "needs a selector"},
      {{"2000000000", "--out", full.path()}, "exists already"},
      {{"2000000000", "--out", full / "kept/below"}, "cannot write to"}};
  for (auto [words, message] : cases) {
    words.insert(words.begin(), "attach");
    const Ran ran = run_paceline(words);
    EXPECT_EQ(ran.status, 2) << message;
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace paceline::testing
