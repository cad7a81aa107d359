#include <gtest/gtest.h>

#include "agent/node/ports.h"
#include "base/documents/csv.h"
#include "base/documents/toml.h"
#include "project.h"
#include "support/expectations.h"
#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

Environment with_stand_ins(const Bed& bed) {
  Environment variables = bed.variables();
  variables["PATH"] = (source_dir() / "tests/stand_ins/programs").string() + ":" + variables["PATH"];
  variables["PYXIS_NOTES"] = bed.dir() / "pyxis";
  return variables;
}

void write_hook(const CloudProject& project) {
  project.write(
      "conf/hook/check.toml",
      "name = 'check'\n" + inline_case("links", "NcclTest", "docker_image_url = 'nccl:1', min_busbw = 100"));
}

void expect_sweep_reports(const CloudProject& project, const Ran& ran) {
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(read_csv(project.root() / "m/0/trajectory.csv").rows.size(), 6U);
  EXPECT_TRUE(has_text(project.read("m/0/m.toml"), "# Step 4 "));
  EXPECT_TRUE(has_text(project.read("m/0/4/megatron_run_report.csv"),
                       "iteration_time_ms,1000.9,1001.0,1000.0,1002.0,"));
  EXPECT_TRUE(has_text(project.read("m/0/4/report.csv"), "save,1000.1,1002.2"));
  EXPECT_TRUE(has_text(row_of(ran, "m step=2"), "FAILED  out-of-memory"));
  EXPECT_EQ(read_toml(project.root() / "m/0/2/slurm-job.toml")["state"].text(), "FAILED");
}

TEST(CloudaiOnSlurm, AMegatronSweepFindsItsBestPoint) {
  const Bed bed("Slurm");
  const CloudProject project(
      slurm_system("ntasks_per_node = 2\ngpus_per_node = 2\ncache_docker_images_locally = true"),
      with_stand_ins(bed));
  expect_sweep_reports(
      project, project.run("run", megatron_sweep("num_nodes = 2\ntime_limit = '5m'", "h/team/megatron:1")));
  EXPECT_TRUE(has_text(project.read("m/0/1/mapping-stdout.txt"), "node2:node 1:rank 3."));
  EXPECT_EQ(read_toml(project.root() / "m/0/1/metadata/node-node2.toml")["slurm"]["cluster_name"].text(),
            "testbed");
  const fs::path image = project / "install/h_team__megatron__1.sqsh";
  EXPECT_EQ(read_file(image), "docker://h/team/megatron:1\n");
  EXPECT_TRUE(has_text(read_file(bed.dir() / "pyxis"), "--container-image=" + image.string()));
  EXPECT_EQ(bed.leftovers(), "");
}

TEST(CloudaiOnSlurm, OneJobHoldsASweepAndItsHook) {
  const Bed bed("Slurm");
  const CloudProject project(slurm_system("global_env_vars.BANDWIDTH = 150"), with_stand_ins(bed));
  write_hook(project);
  const Ran ran = project.run("run",
                              "pre_test = 'check'\n" + megatron_sweep("") +
                                  bash_case("b", "echo $SLURM_JOB_ID", "num_nodes = 2\niterations = 2"),
                              {"--single-sbatch"});
  expect_sweep_reports(project, ran);
  EXPECT_EQ(project.read("b/1/stdout.txt"), "1\n");
  EXPECT_EQ(project.read("common.err"), "");
  EXPECT_TRUE(fs::exists(project.root() / "metadata/node-node2.toml"));
  EXPECT_EQ(bed.sh("grep -c image=nccl:1 pyxis"), "1");
  EXPECT_EQ(read_toml(project.root() / "slurm-job.toml")["job_id"], 1);
}

TEST(CloudaiOnSlurm, ASmallCaseOfOneJobRunsOnTheNodeThatItsTrialNames) {
  const Bed bed("Slurm");
  // Slurm may give the agent of a small case any node of the job. This srun sees that it is not the first.
  const TempDir tools;
  fs::permissions(tools.write("srun", R"(#!/bin/bash
[[ $* != *--nodes=1*paceline-agent* ]] || set -- --nodelist=node3 "$@"
PATH=${PATH#*:} exec srun "$@")"),
                  fs::perms::owner_all);
  Environment variables = with_stand_ins(bed);
  variables["PATH"] = tools.path().string() + ":" + variables["PATH"];
  const CloudProject project(slurm_system("mpi = 'none'"), variables);
  const Ran ran =
      project.run("run",
                  bash_case("wide", "true", "num_nodes = 3") +
                      inline_case("one", "SlurmContainer", "docker_image_url = 'i', cmd = 'hostname'"),
                  {"--single-sbatch"});
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(read_json(project.root() / "trials/one/1/node-0.json")["host"].text(), "node3");
  EXPECT_EQ(project.read("one/0/stdout.txt"), "node3\n");
}

TEST(CloudaiOnSlurm, HonoursEachKindOfDependency) {
  const Bed bed("Slurm");
  const CloudProject project(slurm_system(), bed.variables());
  for (const auto& flags : {std::vector<std::string>{}, {"--single-sbatch"}}) {
    const Ran ran = project.run("run", sleep_scenario(), flags);
    ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
    expect_sleep_order(project.root());
  }
}

TEST(CloudaiOnSlurm, HooksGuardACaseAndItsScriptAlsoRunsByHand) {
  const Bed bed("Slurm");
  const CloudProject project(slurm_system("ntasks_per_node = 2"), with_stand_ins(bed));
  write_hook(project);
  const auto on_network = [](const std::string& id, const std::string& bandwidth) {
    return inline_case(
        id, "SlurmContainer", "docker_image_url = 'i', cmd = 'echo \"$(hostname) $SLURM_NTASKS\"'",
        "nodes = ['main:rack:2']\nexclude_nodes = ['node1']\nextra_env_vars.BANDWIDTH = '" + bandwidth + "'");
  };
  const Ran ran = project.run("run", "pre_test = 'check'\npost_test = 'check'\njob_status_check = false\n" +
                                         on_network("good", "150") + on_network("bad", "50"));
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(has_text(row_of(ran, "bad"), "The pre_test hook failed"));
  EXPECT_EQ(project.read("bad/0/stdout.txt"), "");
  EXPECT_TRUE(has_text(project.read("good/0/post_test/links/stdout.txt"), ": 150"));
  const std::string tasks = "cd '" + (project.root() / "good/0").string() + "'; sort stdout.txt";
  EXPECT_EQ(bed.sh(tasks), "node2 4\nnode2 4\nnode3 4\nnode3 4");
  fs::remove(project.root() / "good/0/stdout.txt");
  EXPECT_EQ(run({"sbatch", "--wait", project.root() / "good/0/cloudai_sbatch_script.sh"}, with_stand_ins(bed))
                .status,
            0);
  EXPECT_EQ(bed.sh(tasks), "node2 4\nnode2 4\nnode3 4\nnode3 4");
}

TEST(CloudaiOnSlurm, AServerRunsBesideItsClientAndALauncherOnTheLoginNode) {
  const Bed bed("Slurm");
  Environment variables = with_stand_ins(bed);
  variables["HF_TOKEN"] = "hf_abcdefghij";
  const CloudProject project(slurm_system(), variables);
  project.write("install/Run__main-venv/bin/python",
                "#!/bin/bash\necho \"$* in job ${SLURM_JOB_ID:-none}\"\necho 'Step Time : 2.50s GPU "
                "utilization: 400.0TFLOP/s/GPU'\n");
  fs::permissions(project / "install/Run__main-venv/bin/python", fs::perms::owner_all);
  const std::string port = std::to_string(agent::reserve_port().number);
  const Ran ran = project.run(
      "run",
      inline_case("v", "vllm", "docker_image_url = 'i', model = 'm', healthcheck = '/', port = " + port) +
          inline_case("b", "MegatronBridge", "model_family_name = 'f', model_recipe_name = 'r'",
                      "git_repos = [{url = 'Megatron-Bridge', commit = 'c'}]"),
      {"--enable-cache-without-check"});
  EXPECT_EQ(ran.status, 0) << ran.err;
  EXPECT_TRUE(has_text(row_of(ran, "v"), "640.0 tokens/s"));
  EXPECT_TRUE(has_text(project.read("b/0/report.txt"), "avg: 2.5\n"));
  const std::string log = project.read("b/0/cloudai_megatron_bridge_launcher.log");
  EXPECT_TRUE(has_text(log, "-hf ************* "));
  EXPECT_TRUE(has_text(log, "in job none"));
}

TEST(CloudaiOnSlurm, ATimeLimitIsRememberedAndARepeatLeavesTheFirstRunAlone) {
  const Bed bed("Slurm");
  const CloudProject project(slurm_system(), with_stand_ins(bed));
  project.write("train.py", R"(import os, sys, time
open(sys.argv[sys.argv.index("--tensorboard-dir") + 1], "a").write("ran\n")
for step in range(int(sys.argv[-1])):
    print(f" iteration {step}/ 99 | consumed samples: 1 | elapsed time per iteration (ms): 5.0 |", flush=True)
time.sleep(200)
)");
  const std::string cases =
      inline_case("m", "MegatronRun", "docker_image_url = '', run_script = 'train.py', steps = [3, 30]",
                  "time_limit = '10s'");
  const Ran ran = project.run("run", cases);
  for (const Ran& each : {ran, project.run("generate-report", cases, {"--result-dir", project.root()})}) {
    EXPECT_TRUE(has_text(row_of(each, "m step=1"), "FAILED  no score from 3 of 10 steps"));
    EXPECT_TRUE(has_text(each.out, "with iteration-time 5. It was stopped at its time limit."));
  }
  EXPECT_EQ(read_toml(project.root() / "m/0/2/slurm-job.toml")["state"].text(), "TIMEOUT");

  const auto state_of_first_run = [&] { return run({"find", project.root(), "-printf", "%p %s %T@\n"}).out; };
  const std::string before = state_of_first_run();
  const Ran again = run_paceline({"run", project.root() / "best.yaml", "--out", "again"}, with_stand_ins(bed),
                                 project / "");
  EXPECT_EQ(again.status, 0) << again.out << again.err;
  EXPECT_EQ(state_of_first_run(), before);
  const fs::path copy = fs::directory_iterator(project / "again/trials")->path() / "1/cloudai/m/0/2";
  EXPECT_EQ(read_file(copy / "tensorboard"), "ran\n");
  EXPECT_TRUE(fs::exists(copy / "mapping-stdout.txt"));
}

TEST(CloudaiOnKubernetes, RunsCasesInPods) {
  const Bed bed("Kubernetes");
  const CloudProject project("scheduler = 'kubernetes'\ndefault_namespace = 'default'\nkube_config_path = '" +
                                 bed.variables().at("KUBECONFIG") + "'",
                             {{"PATH", bed.variables().at("PATH")}});
  const std::string image = "docker_image_url = 'localhost/busybox', ";
  const Ran ran = project.run(
      "run",
      inline_case("a", "Sleep", image + "seconds = 0") +
          inline_case("b", "BashCmd", image + "cmd = 'echo $A'",
                      "extra_env_vars.A = 'x y'\ndependencies = [{type = 'start_post_comp', id = 'a'}]"));
  ASSERT_EQ(ran.status, 0) << ran.out << ran.err;
  EXPECT_EQ(project.read("b/0/stdout.txt"), "x y\n");

  // This machine's own programs make the small image into one with Open MPI and OpenSSH.
  std::string mounts = "'" + (source_dir() / "tests/stand_ins/programs").string() + ":/stand_in:ro'";
  for (const std::string path :
       {"/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/openmpi", "/etc/passwd"})
    mounts.append(", '").append(path).append(":").append(path).append(":ro'");
  const Ran mpi = project.run("run", inline_case("n", "NcclTest", image + "iters = 1",
                                                 "num_nodes = 2\nextra_env_vars = {BANDWIDTH = '9', PATH = "
                                                 "'/stand_in:/usr/bin'}\nextra_container_mounts = [" +
                                                     mounts + "]"));
  ASSERT_EQ(mpi.status, 0) << mpi.out << mpi.err;
  for (const std::string pod : {"0", "1"})
    EXPECT_TRUE(has_text(project.read("n/0/stdout.txt"), "-" + pod + ", at 9"));
  EXPECT_TRUE(has_text(project.read("n/0/stdout.txt"), "# 2 ranks"));
}

}  // namespace
}  // namespace paceline::testing
