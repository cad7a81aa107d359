#include <gmock/gmock.h>

#include <csignal>

#include "base/text.h"
#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;

class Slurm : public ::testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return bed.leftovers().empty(); })) << bed.leftovers();
  }

  std::string jobs_ever() const { return bed.sh("squeue --noheader --states=all | wc -l"); }

  /// Puts a script first on PATH, for Paceline and its jobs.
  Environment with_program(const std::string& name, const std::string& script) const {
    fs::permissions(tools.write(name, "#!/bin/bash\n" + script + "\n"), fs::perms::owner_all);
    return {{"PATH", tools.path().string() + ":" + bed.variables().at("PATH")}};
  }

  Bed bed{"Slurm"};
  TempDir tools;
};

TEST_F(Slurm, TheBedHasTheReleaseThatWasAskedFor) {
  const bool is_newer = environment_variable("PACELINE_TEST_SLURM") == "debian13";
  EXPECT_THAT(bed.sh("scontrol show node node1"), HasSubstr(is_newer ? "Version=24.11" : "Version=22.05"));
}

TEST_F(Slurm, TheJobGetsWhatTheTargetAsksFor) {
  Environment variables = with_program("module", R"(echo "module $*")");
  variables["SQUEUE_PARTITION"] = "another";
  variables["SBATCH_PARTITION"] = "another";
  ClusterRun run(
      bed, "command: 'echo $(hostname) $SLURM_JOB_PARTITION $CUDA_VISIBLE_DEVICES $(nproc)'",
      "partition: main, nodelist: 'node[1-3]', exclude: [node1], gpus_per_node: 2, modules: ['rocm/6 x'], "
      "time: 5m, sbatch_args: [--comment=two words]",
      variables);
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(read_file(run.trial() / "rank-0.out"), ::testing::StartsWith("node2 main 0,1 "));
  EXPECT_THAT(read_file(run.trial() / "slurm.out"), HasSubstr("module load rocm/6 x\n"));
  EXPECT_EQ(bed.sh("squeue --noheader --states=all --format='%l %k'"), "5:00 two words");
}

TEST_F(Slurm, AJobThatIsRefusedOrCannotStartIsAnErrorWithTheReason) {
  for (const auto& [settings, reason] :
       {std::pair{"partition: nowhere", "invalid partition"},
        {"partition: urgent, time: 1h", "can never start: PartitionTimeLimit"},
        {"modules: [absent]", "no module absent"}}) {
    ClusterRun run(bed, "command: [true]", settings, with_program("module", "echo no module $2; exit 1"));
    EXPECT_EQ(run.finish(), 3) << run.said();
    EXPECT_EQ(run.counts(), "0/0/1");
    EXPECT_THAT(run.said(), HasSubstr(reason));
  }
}

TEST_F(Slurm, AJobThatIsTooLongForOneOfItsPartitionsWaitsForTheOther) {
  bed.sh(
      "scontrol create PartitionName=short Nodes=ALL MaxTime=5; scontrol update PartitionName=main "
      "State=DOWN");
  ClusterRun run(bed, "command: [true]", "partition: 'main,short', time: 1h");
  ASSERT_TRUE(eventually([&] { return run.said().find("PartitionTimeLimit") != std::string::npos; }))
      << run.said();
  bed.sh("scontrol update PartitionName=main State=UP");
  EXPECT_EQ(run.finish(), 0) << run.said();
}

TEST_F(Slurm, PacelineRunsInTheTasksOfAJobArray) {
  const fs::path experiment = tools.write("test.yaml", "target: slurm\ncommand: echo $SLURM_ARRAY_TASK_ID");
  const std::string folder = tools.path();
  bed.sh(shell_command({"sbatch", "--wait", "--array=1-2", "--output=" + folder + "/said-%a",
                        "--wrap=" + shell_command({paceline_program(), "run", experiment, "--out"}) + " " +
                            folder + "/$SLURM_ARRAY_TASK_ID; true"}));
  for (const std::string task : {"1", "2"}) {
    EXPECT_EQ(read_system_file(tools / task / "trials/baseline/1/rank-0.out"), task + "\n")
        << read_file(tools / ("said-" + task));
  }
}

TEST_F(Slurm, ANodeOfAnotherArchitectureIsRefusedByName) {
  const std::string refusal = "node2 is i686, and this Paceline is for x86_64";
  bed.control("kill_node", "node2");
  bed.sh(shell_command(
      {"setarch", "i686", source_dir() / "tests/testbeds/slurm.sh", "start_node", bed.dir(), "node2"}));
  ASSERT_TRUE(
      eventually([&] { return bed.sh("scontrol show node node2").find("i686") != std::string::npos; }));
  ClusterRun listed(bed, "command: [true]", "nodelist: node2");
  EXPECT_EQ(listed.finish(), 3);
  EXPECT_THAT(listed.said(), HasSubstr(refusal));
  EXPECT_EQ(jobs_ever(), "0");

  ClusterRun chosen_by_slurm(bed, "nodes: 3\ncommand: [true]");
  EXPECT_EQ(chosen_by_slurm.finish(), 3);
  EXPECT_THAT(chosen_by_slurm.result()["causes"][0]["evidence"].text(), HasSubstr(refusal));
  EXPECT_EQ(jobs_ever(), "1");
}

TEST_F(Slurm, ScancelFromOutsideIsAnErrorThatIsNotRetried) {
  for (const char* settings : {"", "one_allocation: true"}) {
    ClusterRun run(bed, ClusterRun::waiting_job(), settings);
    ASSERT_TRUE(run.started()) << run.said();
    bed.sh("scancel $(squeue --noheader --format=%i)");
    EXPECT_EQ(run.finish(), 3) << run.said();
    EXPECT_EQ(run.counts(), "0/0/1");
    EXPECT_THAT(run.said(), HasSubstr("cancelled from outside"));
    EXPECT_EQ(run.starts(0), 1);
  }
}

TEST_F(Slurm, APreemptedJobIsTriedAgain) {
  ClusterRun run(bed, ClusterRun::waiting_job());
  ASSERT_TRUE(run.started()) << run.said();
  bed.sh("srun --partition=urgent --nodes=3 --exclusive true");
  run.release();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(run.said(), HasSubstr("was pre-empted; trying again"));
  EXPECT_EQ(run.counts(), "1/0/0");
}

TEST_F(Slurm, ARestartedControllerIsWaitedFor) {
  ClusterRun run(bed, ClusterRun::waiting_job() + "trials: 2");
  ASSERT_TRUE(run.started()) << run.said();
  bed.control("stop_controller");
  EXPECT_TRUE(eventually([&] { return run.said().find("does not answer") != std::string::npos; }, 120));
  bed.control("start_controller");
  run.release();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.counts(), "2/0/0");
  EXPECT_EQ(run.starts(0), 2);
}

TEST_F(Slurm, AJobThatWasTakenWithoutAnAnswerIsNotSubmittedTwice) {
  ClusterRun run(bed, "command: [true]", "",
                 with_program("sbatch", R"("${SLURM_CONF%/*}"/bin/sbatch "$@" >/dev/null
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1)"));
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(jobs_ever(), "1");
}

TEST_F(Slurm, AJobThatSlurmHasForgottenIsJudgedByItsRecords) {
  ClusterRun run(bed, ClusterRun::waiting_job(), "",
                 with_program("squeue", R"([[ -e $0.forget ]] || exec "${SLURM_CONF%/*}"/bin/squeue "$@")"));
  ASSERT_TRUE(run.started()) << run.said();
  run.signal(SIGKILL);
  run.finish();
  run.release();
  ASSERT_TRUE(eventually([&] { return bed.leftovers().empty(); }));
  tools.write("squeue.forget", "");
  with_program("sacct", "exit 1");
  run.resume();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.counts(), "1/0/0");
  EXPECT_EQ(run.starts(0), 1);
}

TEST_F(Slurm, TrialsRunSideBySideUpToTheCapAndCtrlCSparesOthersJobs) {
  const std::string other = bed.sh("sbatch --parsable --exclusive --job-name=other --wrap='sleep 999'");
  ClusterRun run(bed, "trials: 9\ncommand: 'echo >>$MARKS/0; echo >>$MARKS/1; sleep 999'", "parallel: 3");
  ASSERT_TRUE(run.started(2)) << run.said();
  ASSERT_TRUE(eventually([&] { return jobs_ever() == "4"; }));
  run.signal(SIGINT);
  EXPECT_EQ(run.finish(), 128 + SIGINT) << run.said();
  EXPECT_EQ(jobs_ever(), "4");
  EXPECT_EQ(bed.sh("squeue --noheader --format='%i %T'"), other + " RUNNING");
}

TEST_F(Slurm, OneAllocationServesAllTrialsAndOutlivesAKill) {
  ClusterRun run(bed, ClusterRun::waiting_job() + "trials: 3", "one_allocation: true");
  ASSERT_TRUE(run.started()) << run.said();
  run.signal(SIGKILL);
  run.finish();
  run.resume();
  run.release();
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.counts(), "3/0/0");
  EXPECT_EQ(run.starts(1), 3);
  EXPECT_EQ(jobs_ever(), "1");
}

TEST_F(Slurm, AnExistingAllocationIsUsedAndItsNodesAreSharedOut) {
  ClusterRun run(
      bed, "trials: 2\ncommand: 'echo >>$MARKS/0; until [ $(wc -l <$MARKS/0) = 2 ]; do sleep 0.1; done'",
      "parallel: 2", {}, {"salloc", "--job-name=mine", "--nodes=2", "--ntasks-per-node=4"});
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_NE(read_json(run.trial(1) / "node-0.json")["host"], read_json(run.trial(2) / "node-0.json")["host"]);
  EXPECT_EQ(jobs_ever(), "1");
}

TEST_F(Slurm, ThePreflightExcludesANodeWithALeftoverProcess) {
  for (const char* settings : {"preflight: true", "preflight: true, one_allocation: true"}) {
    ClusterRun run(bed, ClusterRun::waiting_job(), settings,
                   with_program("nvidia-smi", "[[ $(hostname) != node1 ]] || echo 4242"));
    run.release();
    ASSERT_EQ(run.finish(), 0) << run.said();
    EXPECT_THAT(run.said(), HasSubstr("node1 has leftover processes on its GPUs (4242)"));
    EXPECT_EQ(read_json(run.trial() / "node-0.json")["host"].text(), "node2");
    EXPECT_EQ(run.starts(1), 1);
  }
}

TEST_F(Slurm, TorchrunRunsRealPyTorchOnTwoNodes) {
  const fs::path script = tools.write("train.py", R"(
import os, socket, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
print("performance:", total.item(), "total", flush=True)
print(socket.gethostname(), *(os.environ["SLURM_" + name] for name in ("PROCID", "LOCALID", "NTASKS")), flush=True)
dist.destroy_process_group()
)");
  ClusterRun run(bed,
                 "nodes: 2\nranks_per_node: 2\nlauncher: torchrun\ncommand: [python3, " + script.string() +
                     "]\nenv:\n  GLOO_SOCKET_IFNAME: lo\n  OMP_NUM_THREADS: 1\n",
                 "",
                 {{"PATH", (conda_prefix("pytorch") / "bin").string() + ":" + bed.variables().at("PATH")}});
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(run.result()["metrics"]["total"]["median"].number(), 10);
  EXPECT_THAT(read_file(run.trial() / "rank-3.out"), HasSubstr("node2 3 1 4"));
}

}  // namespace
}  // namespace paceline::testing
