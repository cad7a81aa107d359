#include <gmock/gmock.h>
#include <unistd.h>

#include "base/lists.h"
#include "base/text.h"
#include "testbeds/bed.h"
#include "testbeds/container_bed.h"

// These tests check where each launcher puts each rank, and what the rank finds there.
namespace paceline::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

constexpr const char* kTwoByTwo = "nodes: 2\nranks_per_node: 2\ntimeout: 90s\n";
constexpr const char* kPrintPlace = "command: echo $(hostname) $LOCAL_RANK $CUDA_VISIBLE_DEVICES\n";
constexpr const char* kSmallRace =
    "workload: race\nconfig: {transport: mpi, warmup_iterations: 1, verify_iterations: 2, simulate_compute: "
    "false, "
    "h2d_tensor_size: 1000, alltoall_tensor_size: 1000, allreduce_tensor_size: 1000}\n";
constexpr const char* kPrintBinding = "command: grep Cpus_allowed_list /proc/self/status\n";

/// What each rank has printed, without the line's end.
std::vector<std::string> said_by_ranks(const fs::path& trial, int ranks = 4) {
  std::vector<std::string> lines(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    lines[rank] = trim(read_system_file(trial / ("rank-" + std::to_string(rank) + ".out")));
  return lines;
}

std::string own_binding() {
  return std::string(trim(run({"grep", "Cpus_allowed_list", "/proc/self/status"}).out));
}

/// The `launcher:` line for "direct", "srun", "OpenMpi4", "OpenMpi5" or "Mpich".
std::string launcher_line(const std::string& kind, const std::string& more = "") {
  if (kind == "direct") return "";
  if (kind == "srun") return "launcher: {name: srun, " + more + "}\n";
  const std::string program = kind == "OpenMpi5"   ? (conda_prefix("openmpi-5") / "bin/mpirun").string()
                              : kind == "OpenMpi4" ? "mpirun.openmpi"
                                                   : "mpirun.mpich";
  return "launcher: {name: mpirun, program: " + program + ", " + more + "}\n";
}

/// Lets Open MPI run as root, and leaves mapping and binding to Paceline. Open MPI 5 refuses to start when it
/// is confined to loopback.
Environment mpi_variables(const std::string& kind) {
  Environment variables = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};
  if (kind == "OpenMpi4") variables["OMPI_MCA_oob_tcp_if_include"] = "lo";
  return variables;
}

std::vector<std::string> in_allocation(std::vector<std::string> options) {
  options.insert(options.begin(), {"salloc", "--job-name=mine"});
  return options;
}

std::string name_of_kind(const ::testing::TestParamInfo<std::string>& kind) { return kind.param; }

class MpiOnOneMachine : public ::testing::TestWithParam<std::string> {
 protected:
  Ran run_experiment(const std::string& text) {
    Environment variables = mpi_variables(GetParam());
    variables["CUDA_VISIBLE_DEVICES"] = "2,3";
    out_ = home_ / std::to_string(++runs_);
    return run_paceline({"run", home_.write("test.yaml", text), "--out", out_}, variables, home_.path());
  }
  fs::path trial() const { return out_ / "trials/baseline/1"; }

  TempDir home_;
  fs::path out_;
  int runs_ = 0;
};

TEST_P(MpiOnOneMachine, BindsRanksOnlyWhenAskedTo) {
  Ran ran = run_experiment(launcher_line(GetParam()) + kPrintBinding);
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(said_by_ranks(trial(), 2), Each(own_binding()));
  ran = run_experiment(launcher_line(GetParam(), "args: [--bind-to, hwthread]") + kPrintBinding);
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(said_by_ranks(trial(), 2), Each(::testing::ContainsRegex(":\t[0-9]+$")));
}

TEST_P(MpiOnOneMachine, StartsMoreRanksThanCoresOrGpus) {
  const int each = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) + 1;
  const Ran ran =
      run_experiment(launcher_line(GetParam()) + "nodes: 2\nranks_per_node: " + std::to_string(each) +
                     "\ncommand: echo $NODE_RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(said_by_ranks(trial(), 2 * each)[each + 1], "1 1 2,3");
}

TEST_P(MpiOnOneMachine, ARankMayHaveAGpuOfItsOwnButNotItsNeighboursOrAStrangers) {
  const auto with_gpu = [&](const std::string& gpu) {
    home_.write("pick", "export CUDA_VISIBLE_DEVICES=" + gpu + "; exec \"$@\"");
    return run_experiment(launcher_line(GetParam(), "args: [sh, pick]") +
                          "command: echo $CUDA_VISIBLE_DEVICES");
  };
  Ran ran = with_gpu("$((2 + $OMPI_COMM_WORLD_RANK$PMI_RANK))");
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_THAT(said_by_ranks(trial(), 2), ElementsAre("2", "3"));
  home_.write("drop", "unset CUDA_VISIBLE_DEVICES; exec \"$@\"");
  ran = run_experiment(launcher_line(GetParam(), "args: [sh, drop]") + "command: echo $CUDA_VISIBLE_DEVICES");
  EXPECT_THAT(said_by_ranks(trial(), 2), Each("2,3")) << ran.out << ran.err;
  for (const auto& [gpu, fault] : {std::pair{"2", "the same 1 of the trial's 2 GPUs"},
                                   {"0,1", "CUDA_VISIBLE_DEVICES=0,1, but the trial has 2,3"},
                                   {"", "none of the trial's 2 GPUs"}}) {
    ran = with_gpu(gpu);
    EXPECT_EQ(ran.status, 3) << ran.out << ran.err;
    EXPECT_THAT(read_json(trial() / "node-0.json")["error"].text(), HasSubstr(fault));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, MpiOnOneMachine, ::testing::Values("OpenMpi4", "OpenMpi5", "Mpich"),
                         name_of_kind);

class SlurmPlacement : public ::testing::TestWithParam<std::string> {
 protected:
  ClusterRun start(const std::string& experiment, const std::string& settings,
                   const std::vector<std::string>& wrapper = {}) const {
    return {bed, launcher_line(GetParam()) + experiment, settings, mpi_variables(GetParam()), wrapper};
  }

  Bed bed{"Slurm"};
};

TEST_P(SlurmPlacement, RanksRunUnboundOnTheTrialsNodesAndSlurmsVariablesAgree) {
  ClusterRun run =
      start(std::string(kTwoByTwo) + R"(
before: [echo $SLURM_PROCID $SLURM_NTASKS $(srun --overlap --nodes=1 --ntasks=1 echo step)]
command: >-
  echo $(hostname) $SLURMD_NODENAME $RANK=$SLURM_PROCID $LOCAL_RANK=$SLURM_LOCALID $NODE_RANK=$SLURM_NODEID
  $SLURM_GTIDS / $SLURM_NTASKS $SLURM_NPROCS $SLURM_STEP_NUM_TASKS $SLURM_NTASKS_PER_NODE $SLURM_TASKS_PER_NODE
  $SLURM_NNODES $SLURM_STEP_NUM_NODES "$SLURM_STEP_NODELIST" $CUDA_VISIBLE_DEVICES;
  grep Cpus_allowed_list /proc/self/status
)",
            "nodelist: 'node[2-3]'", in_allocation({"--nodes=3", "--exclusive", "--gpus-per-node=2"}));
  ASSERT_EQ(run.finish(), 0) << run.said();
  const std::string all = " / 4 4 4 2 2(x2) 2 2 node[2-3] 0,1\n" + own_binding();
  EXPECT_THAT(said_by_ranks(run.trial()),
              ElementsAre("node2 node2 0=0 0=0 0=0 0,1" + all, "node2 node2 1=1 1=1 0=0 0,1" + all,
                          "node3 node3 2=2 0=0 1=1 2,3" + all, "node3 node3 3=3 1=1 1=1 2,3" + all));
  EXPECT_EQ(read_file(run.trial() / "before1.node-1.out"), "1 2 step\n");
}

TEST_P(SlurmPlacement, OnSharedNodesEachRankHasItsShareOfProcessorsAndItsOwnNodesGpu) {
  bed.sh("sbatch --nodelist=node1 --gpus-per-node=1 --job-name=other --wrap='sleep 999'");
  ASSERT_TRUE(eventually([&] { return bed.sh("squeue --noheader --format=%T") == "RUNNING"; }));
  const std::string taken = bed.sh("scontrol -d show job | sed -n 's/.*IDX:\\(.\\).*/\\1/p'");
  ClusterRun run = start(std::string(kTwoByTwo) + "command: echo $CUDA_VISIBLE_DEVICES $SLURM_CPUS_PER_TASK",
                         "nodelist: 'node[1-2]', exclusive: false, gpus_per_node: 1");
  ASSERT_EQ(run.finish(), 0) << run.said();
  const std::string first = taken == "0" ? "1 1" : "0 1";
  EXPECT_THAT(said_by_ranks(run.trial()), ElementsAre(first, first, taken + " 1", taken + " 1"));
}

TEST_P(SlurmPlacement, EachRankSeesItsNodesGpusInAnAllocationOfGpusForEachTask) {
  ClusterRun run = start(std::string("nodes: 2\nranks_per_node: auto\n") + kPrintPlace, "",
                         in_allocation({"--nodes=2", "--ntasks-per-node=2", "--gpus-per-task=1"}));
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(said_by_ranks(run.trial()),
              ElementsAre("node1 0 0,1", "node1 1 0,1", "node2 0 0,1", "node2 1 0,1"));
}

TEST_P(SlurmPlacement, OnWholeNodesRanksGetOnlyTheGpusThatWereAskedFor) {
  for (const auto& [settings, gpus] : {std::pair{"gpus_per_node: 1", "0"}, {"", "none"}}) {
    ClusterRun run = start(std::string(kTwoByTwo) + "command: echo ${CUDA_VISIBLE_DEVICES:-none}", settings);
    ASSERT_EQ(run.finish(), 0) << run.said();
    EXPECT_THAT(said_by_ranks(run.trial()), Each(gpus));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, SlurmPlacement,
                         ::testing::Values("direct", "srun", "OpenMpi4", "OpenMpi5", "Mpich"), name_of_kind);

class SlurmLaunchers : public ::testing::Test {
 protected:
  Bed bed{"Slurm"};
  TempDir tools;
};

TEST_F(SlurmLaunchers, ARankOnAnotherNodeIsAnErrorBeforeItsProgramStarts) {
  ClusterRun run(bed,
                 launcher_line("srun", "args: [--nodelist=node1]") + "ranks: 2\ncommand: echo >>$MARKS/0",
                 "nodelist: node2", {}, in_allocation({"--nodes=2", "--exclusive"}));
  EXPECT_EQ(run.finish(), 3) << run.said();
  EXPECT_EQ(run.counts(), "0/0/1");
  EXPECT_THAT(run.result()["causes"][0]["evidence"].text(), HasSubstr("on node1, but it belongs on node2"));
  EXPECT_EQ(run.starts(0), 0);
}

TEST_F(SlurmLaunchers, TooManyRanksOnOneNodeAreAnErrorThatStopsTheOthers) {
  for (const auto& [kind, args] : {std::pair{"OpenMpi5", "args: [--map-by, 'ppr:3:node:oversubscribe']"},
                                   {"Mpich", "args: [-ppn, '3']"}}) {
    ClusterRun run(bed, launcher_line(kind, args) + kTwoByTwo + "command: sleep 999", "",
                   mpi_variables(kind));
    EXPECT_EQ(run.finish(), 3) << run.said();
    EXPECT_THAT(run.result()["causes"][0]["evidence"].text(),
                HasSubstr("node1, which then has more than its 2 ranks"));
    EXPECT_NE(read_json(run.trial() / "node-0.json")["stopped"].text(), "time-limit");
  }
}

TEST_F(SlurmLaunchers, RanksThatAreDealtOutInTurnKnowTheirTruePlaces) {
  for (const auto& [kind, args] : {std::pair{"OpenMpi4", "args: [--map-by, node]"},
                                   {"OpenMpi5", "args: [--map-by, node]"},
                                   {"srun", "args: [--distribution=cyclic]"}}) {
    ClusterRun run(bed, launcher_line(kind, args) + kTwoByTwo + kPrintPlace, "gpus_per_node: 2",
                   mpi_variables(kind));
    ASSERT_EQ(run.finish(), 0) << run.said();
    EXPECT_THAT(said_by_ranks(run.trial()),
                ElementsAre("node1 0 0,1", "node2 0 0,1", "node1 1 0,1", "node2 1 0,1"));
    const Value record = read_json(run.trial() / "node-1.json");
    EXPECT_THAT(mapped(record["processes"].items(), [](const Value& each) { return each["rank"].integer(); }),
                UnorderedElementsAre(1, 3));
  }
}

TEST_F(SlurmLaunchers, EachMpiConnectsRanksOnTwoNodes) {
  for (const std::string kind : {"OpenMpi4", "OpenMpi5", "Mpich"}) {
    Environment variables = mpi_variables(kind);
    variables.insert({{"OMPI_MCA_pml", "ob1"},
                      {"OMPI_MCA_btl", "self,tcp"},
                      {"OMPI_MCA_btl_tcp_if_include", "lo"},
                      {"OMPI_MCA_mpi_yield_when_idle", "1"},
                      {"UCX_TLS", "self,tcp"},
                      {"UCX_NET_DEVICES", "lo"}});
    ClusterRun run(bed, launcher_line(kind) + kTwoByTwo + kSmallRace, "", variables);
    EXPECT_EQ(run.finish(), 0) << kind << run.said();
  }
}

TEST_F(SlurmLaunchers, SrunStartsARankForEachGpuOfAnAllocationThatAskedForNoProcessors) {
  ClusterRun run(bed, launcher_line("srun") + "nodes: 2\nranks_per_node: auto\n" + kPrintPlace, "", {},
                 in_allocation({"--nodes=2", "--gres=gpu:2"}));
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(said_by_ranks(run.trial()),
              ElementsAre("node1 0 0,1", "node1 1 0,1", "node2 0 0,1", "node2 1 0,1"));
}

TEST_F(SlurmLaunchers, NoTrialRunsOnAGuessAtTheGpusWhenScontrolFails) {
  const auto run_when_it_fails = [&](const char* condition) {
    const std::string script = std::string("#!/bin/bash\n[[ $* == *'show job'* ]] && ") + condition +
                               " && exit 1\nexec \"${SLURM_CONF%/*}\"/bin/scontrol \"$@\"\n";
    fs::permissions(tools.write("scontrol", script), fs::perms::owner_all);
    return ClusterRun(bed, std::string("ranks: 2\n") + kPrintPlace, "",
                      {{"PATH", tools.path().string() + ":" + bed.variables().at("PATH")}},
                      in_allocation({"--nodes=1", "--ntasks=2", "--gpus-per-task=1"}));
  };
  ClusterRun once = run_when_it_fails("mkdir $0.failed");
  ASSERT_EQ(once.finish(), 0) << once.said();
  EXPECT_THAT(said_by_ranks(once.trial(), 2), ElementsAre("node1 0 0,1", "node1 1 0,1"));
  ClusterRun always = run_when_it_fails("true");
  EXPECT_EQ(always.finish(), 3) << always.said();
  EXPECT_THAT(always.said(), HasSubstr("scontrol does not say which GPUs"));
}

TEST_F(SlurmLaunchers, SrunBindsAGpuToEachRankWhenAskedTo) {
  ClusterRun run(bed, launcher_line("srun", "args: [--gpus-per-task=1]") + kTwoByTwo + kPrintPlace,
                 "gpus_per_node: 2");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(said_by_ranks(run.trial()), ElementsAre("node1 0 0", "node1 1 1", "node2 0 0", "node2 1 1"));
}

TEST_F(SlurmLaunchers, SlurmsVariablesAgreeWithTheRankInAContainerToo) {
  const ContainerBed containers;
  ClusterRun run(bed,
                 std::string(kTwoByTwo) +
                     "image: localhost/busybox\ncontainer: {runtime: docker}\n"
                     "command: echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS",
                 "", containers.variables);
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(said_by_ranks(run.trial()), ElementsAre("0 0 4", "1 1 4", "2 0 4", "3 1 4"));
}

TEST_F(SlurmLaunchers, AScriptsRunnerUsesTheTrialsNodes) {
  for (const char* kind : {"srun", "OpenMpi4", "OpenMpi5", "Mpich"}) {
    ClusterRun run(
        bed, launcher_line(kind, "script: true") + kTwoByTwo + "command: $PACELINE_RUNNER hostname | sort",
        "nodelist: 'node[2-3]'", mpi_variables(kind), in_allocation({"--nodes=3", "--exclusive"}));
    ASSERT_EQ(run.finish(), 0) << run.said();
    EXPECT_EQ(read_file(run.trial() / "main.node-0.out"), "node2\nnode2\nnode3\nnode3\n") << kind;
  }
}

TEST_F(SlurmLaunchers, ATrialTakesTheNodeWithMostGpusOfAnAllocationThatHasATotal) {
  for (const auto& [launcher, total] : {std::pair{"srun", "--gpus=4"}, {"direct", "--gpus=3"}}) {
    ClusterRun run(bed, launcher_line(launcher) + "ranks_per_node: auto\ncommand: echo $CUDA_VISIBLE_DEVICES",
                   "", {}, in_allocation({"--nodes=2", "--ntasks-per-node=2", total}));
    ASSERT_EQ(run.finish(), 0) << run.said();
    EXPECT_THAT(said_by_ranks(run.trial(), 2), Each("0,1"));
  }
}

TEST_F(SlurmLaunchers, NoNodeWaitsOnAnAbsenceThatItsFileSystemRemembers) {
  const std::string mount_on_nodes =
      R"(srun --nodes=3 bindfs -o negative_timeout=300,attr_timeout=0 "$PWD" "$PWD" </dev/null && exec "$@")";
  ClusterRun run(bed,
                 "nodes: 2\nranks_per_node: 1\nlauncher: srun\ntimeout: 30s\nbefore: [sleep $NODE_RANK]\n"
                 "command: stat --file-system --format=%T \"$PACELINE_TRIAL_DIR\"",
                 "", {}, {"bash", "-c", mount_on_nodes, "bash"});
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_THAT(said_by_ranks(run.trial(), 2), Each(HasSubstr("fuse")));
}

TEST_F(SlurmLaunchers, ALateNodeReplacesNoFileThatAnotherHasOpen) {
  const fs::path late = tools.write("late", R"([ $SLURM_NODEID = 0 ] || sleep 2; exec "$@")");
  const fs::path launcher = tools.write("launcher", R"(RANK=$NODE_RANK LOCAL_RANK=0 exec "${@: -2}")");
  ClusterRun run(bed, "launcher: {name: torchrun, program: [bash, " + launcher.string() + R"(]}
nodes: 2
ranks_per_node: 1
files: {mine: text}
command: |
  cd "$PACELINE_TRIAL_DIR" || exit
  exec 3<mine 4<hostfile 5<launcher/job.json
  echo >>$MARKS/$RANK
  until [ -e $MARKS/1 ]; do sleep 0.1; done
  stat --dereference --format=%h /dev/fd/[345] | xargs
)",
                 "srun_args: [sh, " + late.string() + "]");
  ASSERT_EQ(run.finish(), 0) << run.said();
  EXPECT_EQ(said_by_ranks(run.trial(), 1)[0], "1 1 1");
}

TEST_F(SlurmLaunchers, LightningTrainsOnTwoNodesWithTheDefaultLauncher) {
  const fs::path script = tools.write("train.py", R"(
import socket, lightning, torch

class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(()))
    def training_step(self, batch):
        return ((self.slope - batch) ** 2).mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)

model = Line()
trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", devices=2, num_nodes=2, max_epochs=1, barebones=True)
trainer.fit(model, torch.utils.data.DataLoader(torch.tensor([1.0, 2.0, 3.0, 6.0])))
print(type(trainer.strategy.cluster_environment).__name__, socket.gethostname(), trainer.global_rank, model.slope.item())
)");
  ClusterRun run(bed, "nodes: 2\nranks_per_node: 2\ncommand: [" +
                          (conda_prefix("pytorch") / "bin/python3").string() + ", " + script.string() +
                          "]\nenv:\n  GLOO_SOCKET_IFNAME: lo\n  OMP_NUM_THREADS: 1\n");
  ASSERT_EQ(run.finish(), 0) << run.said();
  // One step takes the slope to the mean of all four ranks' samples.
  EXPECT_THAT(said_by_ranks(run.trial()),
              ElementsAre("SLURMEnvironment node1 0 3.0", "SLURMEnvironment node1 1 3.0",
                          "SLURMEnvironment node2 2 3.0", "SLURMEnvironment node2 3 3.0"));
}

}  // namespace
}  // namespace paceline::testing
