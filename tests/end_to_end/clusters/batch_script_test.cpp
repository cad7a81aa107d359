#include <gmock/gmock.h>

#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "testbeds/bed.h"
#include "trace/live/live.h"

namespace paceline::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// The tests share one cluster, and each has a folder of its own, with the run in out/.
class SlurmScript : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { bed = Bed::of("Slurm"); }
  static void TearDownTestSuite() { bed.reset(); }

  void TearDown() override {
    if (background != 0) stop(SIGTERM);
    EXPECT_TRUE(eventually([&] { return bed->sh("squeue --noheader").empty(); })) << bed->sh("squeue");
  }

  Ran paceline(const std::vector<std::string>& arguments) const {
    return run_paceline(arguments, variables, home.path());
  }

  Ran run_script(const std::string& script, std::vector<std::string> options = {}) const {
    fs::remove_all(home / "out");
    home.write("job.sbatch", script);
    options.insert(options.begin(), {"run", "job.sbatch", "--out", "out"});
    return paceline(options);
  }

  void start_script(const std::string& script, std::vector<std::string> options) {
    home.write("job.sbatch", script);
    options.insert(options.begin(), {paceline_program(), "run", "job.sbatch", "--out", "out"});
    const Descriptor log = open_to_write(home / "said");
    background = spawn({.arguments = options,
                        .environment = variables,
                        .directory = home.path(),
                        .output = log.get(),
                        .errors = log.get(),
                        .dies_with_parent = true});
  }

  void stop(int number) {
    kill(background, number);
    wait_for(std::exchange(background, 0));
  }

  std::string text_of(const fs::path& name) const { return read_system_file(home / name); }
  std::string output(const std::string& trial = "baseline/1") const {
    return text_of("out/trials/" + trial + "/main.node-0.out");
  }
  Value first_case() const { return read_json(home / "out/result.json")["cases"][0]; }
  Value status() const { return parse_json(paceline({"status", "--json", "out"}).out, "status"); }

  static inline std::shared_ptr<Bed> bed;
  TempDir home;
  Environment variables = bed->variables();
  pid_t background = 0;
};

TEST_F(SlurmScript, TheScriptAndItsStepsSeeWhatPlainSbatchShowsThem) {
  const std::string body = R"sh(
show() { env | grep -E '^(SLURM|CUDA|MASTER|NNODES|NODE_RANK|NPROC|RANK|WORLD)' |
  grep -vE '_(JOB_?ID|PID|STEP_?ID|PORTS?|TIME)=|^SLURM_(LAUNCH|SRUN_COMM)' | sort; }
export -f show
echo "$PWD [$1] $# $(hostname) $(shopt -p login_shell) $(umask) $(show)"
srun bash -c 'show > "task-$SLURM_JOB_ID-$SLURM_PROCID"'
cat task-$SLURM_JOB_ID-*
)sh";
  make_directories(home / "below");
  for (const std::string shape :
       {"--nodes=2 --ntasks-per-node=2 --gpus-per-node=2 -c 2 --mem=1G -J 'my job'  # --array=1-2",
        "--ntasks=10 --chdir=below --mem-per-cpu=100", "-N 2-2 -n 4 --gpus-per-task=1",
        "-N3 --gpus=5 --exclusive"}) {
    const Ran ran = run_script(
        join({"#!/bin/bash -u\n# A job.\n\n#SBATCH", shape, "\n#SBATCH -o", home / "log", body}, " "),
        {"--", "a $b"});
    ASSERT_EQ(ran.status, 0) << shape << ran.err << ran.out;
    EXPECT_THAT(ran.err, HasSubstr("output also goes to " + (home / "log").string()));
    EXPECT_THAT(output(), HasSubstr("SLURMD_NODENAME=node2"));
    EXPECT_EQ(text_of("log"), output());
    fs::remove(home / "log");
    ASSERT_EQ(run({"sbatch", "--wait", "job.sbatch", "a $b"}, variables, home.path()).status, 0);
    EXPECT_EQ(output(), text_of("log")) << shape;
  }
}

TEST_F(SlurmScript, ItsStatusDecidesAndItsOwnLogsAreJudged) {
  const Ran ran = run_script(R"(#!/usr/bin/env python3
#SBATCH --output=%x.out --error=%x.err
import sys
print("started")
print("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB", file=sys.stderr)
sys.exit(7)
)");
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_EQ(first_case()["causes"][0]["cause"].text(), "out-of-memory");
  EXPECT_EQ(text_of("job.sbatch.out"), "started\n");
  EXPECT_THAT(text_of("job.sbatch.err"), HasSubstr("out of memory"));
  EXPECT_THAT(bed->sh("scontrol -o show job | tail -1"), HasSubstr("ExitCode=7:0"));
}

TEST_F(SlurmScript, WhatSlurmRefusesIsAnErrorInItsWords) {
  const Ran ran = run_script("#!/bin/sh\n#SBATCH --nodez=2\ntrue\n");
  EXPECT_EQ(ran.status, 3);
  EXPECT_THAT(ran.out, HasSubstr("--nodez"));
}

TEST_F(SlurmScript, VariablesAndSecretsReachTheRanksThoughNothingIsExported) {
  variables["STRAY"] = "stray";
  const Ran ran = run_script(R"(#!/bin/bash
#SBATCH --nodes=2 --export=NONE
export HF_TOKEN="a very secret word"
echo "${#HF_TOKEN} $HF_TOKEN"
"${SLURM_CONF%/*}/bin/srun" /bin/sh -c 'echo "$SLURMD_NODENAME [$NCCL_P2P_DISABLE] [$STRAY] ${PACELINE_JOB_ID:+marked}"'
)",
                             {"--try", "nccl_p2p_disable", "--trials", "1"});
  EXPECT_EQ(first_case()["passed"].integer(), 1) << ran.err << ran.out;
  EXPECT_THAT(output(), HasSubstr("18 ******************\n"));
  EXPECT_THAT(output(), HasSubstr("node2 [] [] marked"));
  EXPECT_THAT(output("nccl_p2p_disable/1"), HasSubstr("node2 [1] [] marked"));
  fs::remove(home / "job.sbatch");
  for (const fs::path& file : trace::files_in(home.path()))
    EXPECT_THAT(read_file(file), Not(HasSubstr("very secret"))) << file;
}

TEST_F(SlurmScript, AResumedRunTakesOverItsJobAndKeepsTheScriptThatItBeganWith) {
  start_script(R"(#!/bin/bash
#SBATCH --nodes=2 --job-name=mine
echo "step: 7  loss: 1.5  memory: 1.00GiB(9.04%)  tps: 37,515  tflops: 29.73  mfu: 25.36%"
echo first >>starts
until [ -e go ]; do sleep 0.1; done
)",
               {"--trials", "2"});
  ASSERT_TRUE(eventually([&] { return text_of("starts") == "first\n"; }, 120)) << text_of("said");
  ASSERT_TRUE(eventually([&] { return status()["running"][0]["step"] == 7; }));
  EXPECT_EQ(status()["running"][0]["job"], bed->sh("squeue --noheader --name=mine --format=%i"));
  stop(SIGKILL);
  home.write("job.sbatch", "#!/bin/bash\n#SBATCH -N1\necho edited >>starts\n");
  home.write("go", "");
  const Ran ran = paceline({"resume", "out"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_EQ(text_of("starts"), "first\nfirst\n");
}

TEST_F(SlurmScript, SignalsForTheScriptOrItsStepsReachThemAndStopNothingElse) {
  const Ran ran = run_script(R"(#!/bin/bash
#SBATCH --nodes=2
trap 'touch warned' TERM
srun bash -c 'trap "touch saved-$SLURM_NODEID; exit" TERM; touch up-$SLURM_NODEID; while :; do sleep 0.1; done' &
until [ -e up-0 ] && [ -e up-1 ]; do sleep 0.1; done
scancel --batch --signal=TERM $SLURM_JOB_ID
until [ -e warned ]; do sleep 0.1; done
scancel --signal=TERM $SLURM_JOB_ID
wait
[ -e saved-0 ] && [ -e saved-1 ]
)",
                             {"--timeout", "2m"});
  EXPECT_EQ(ran.status, 0) << ran.err << ran.out;
}

TEST_F(SlurmScript, AHangUnderItsOwnMpirunIsNamedAndStopped) {
  variables.merge(open_mpi_environment());
  variables["OMPI_MCA_btl"] = "self,tcp";
  const Ran ran =
      run_script("#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node=2\nmpirun.openmpi --bind-to none \"$@\"\n",
                 {"--hang-timeout", "3s", "--timeout", "3m", "--", build_dir() / "test-bin/faulty_job",
                  "sleep", "3", "world"});
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("hang by rank 3 on node2"));
  EXPECT_THAT(ran.out, HasSubstr("(faulty_job.c:"));
}

TEST_F(SlurmScript, AHangInRealPyTorchUnderSrunAndTorchrunIsNamedAndStopped) {
  home.write("train.py", R"(
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(20):
    if step == 10 and dist.get_rank() == 1:
        time.sleep(600)
    dist.all_reduce(torch.ones(8))
)");
  variables["PATH"] = (conda_prefix("pytorch") / "bin").string() + ":" + variables["PATH"];
  const Ran ran = run_script(R"sh(#!/bin/bash
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=4
export GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
export HEAD=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export PORT=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
srun bash -c 'torchrun --nnodes=$SLURM_NNODES --node_rank=$SLURM_NODEID --master_addr=$HEAD --master_port=$PORT train.py'
)sh",
                             {"--hang-timeout", "4s", "--timeout", "5m"});
  EXPECT_EQ(ran.status, 1) << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("hang by rank 1 on node2"));
  EXPECT_THAT(ran.out, HasSubstr("train.py:6"));
  EXPECT_THAT(text_of("out/report.md"), HasSubstr("Rank 1, innermost call first"));
}

TEST_F(SlurmScript, ACommandThatOnlySubmitsHasNotPassed) {
  home.write("fail.sbatch", "#!/bin/sh\nexit 1\n");
  home.write("quiet.sh", "#!/bin/sh\nid=$(sbatch --parsable fail.sbatch)\n");
  home.write("outer.sh", "#!/bin/sh\nsh inner.sh\n");
  home.write("inner.sh", "#!/bin/sh\nsbatch --hold -J held fail.sbatch\n");
  home.write("e.yaml", "command: sbatch -N1 fail.sbatch\n");
  using Words = std::vector<std::string>;
  for (const Words& words : {Words{"run", "--", "sbatch", "fail.sbatch"},
                             {"run", "--", bed->dir() / "bin/sbatch", "--parsable", "fail.sbatch"},
                             {"run", "--", "sh", "quiet.sh"},
                             {"run", "--", "sh", "outer.sh"},
                             {"run", "e.yaml"}}) {
    const Ran ran = paceline(words);
    EXPECT_EQ(ran.status, 3) << words.back() << ran.out;
    EXPECT_THAT(ran.out, HasSubstr("only submitted Slurm job"));
    EXPECT_THAT(ran.out, HasSubstr("paceline run job.sbatch"));
  }
  for (const Words& words :
       {Words{"trace", "--", "sbatch", "fail.sbatch"}, {"trace", "--", "sh", "outer.sh"}}) {
    const Ran ran = paceline(words);
    EXPECT_THAT(ran.err, HasSubstr("did not wait")) << words.back();
    EXPECT_THAT(ran.err, Not(HasSubstr("Nothing was recorded")));
  }
  bed->sh("scancel --name=held");
}

TEST_F(SlurmScript, ACommandThatWaitsOrHasWorkedKeepsItsOwnStatus) {
  EXPECT_EQ(paceline({"run", "--", "sbatch", "--wait", "--wrap=true"}).status, 0);
  EXPECT_EQ(paceline({"run", "--", "sbatch", "--wait", "--wrap=false"}).status, 1);
  const std::string polling =
      "sbatch -J polled --wrap=true; while squeue -h -n polled | grep -q .; do sleep 0.1; done";
  EXPECT_EQ(paceline({"run", "--", "bash", "-c", polling}).status, 0);
  const Ran worked =
      paceline({"run", "--", "bash", "-c", "echo performance: 3 qps; sbatch -H -J held --wrap=true"});
  EXPECT_EQ(worked.status, 0);
  EXPECT_THAT(worked.out, HasSubstr("that job is not judged"));
  bed->sh("scancel --name=held");
}

}  // namespace
}  // namespace paceline::testing
