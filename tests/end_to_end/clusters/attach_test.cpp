#include <gmock/gmock.h>

#include <csignal>

#include "base/json.h"
#include "base/lists.h"
#include "base/text.h"
#include "launch/attach/faulty_job.h"
#include "testbeds/bed.h"

namespace paceline::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string exports_of(const Environment& variables) {
  return join(
      mapped(variables,
             [](const auto& each) { return "export " + each.first + "=" + shell_quote(each.second) + "\n"; }),
      "");
}

/// Shell text that starts one of two nodes' two ranks.
std::string torchrun_on_node(const FaultyJob& job, const std::string& node, const std::string& address,
                             const std::string& port) {
  return shell_quote((conda_prefix("pytorch") / "bin/torchrun").string()) +
         " --nnodes=2 --nproc_per_node=2 --node_rank=" + node + " --master_addr=" + address +
         " --master_port=" + port + " " + shell_command({job.source(), kJobsSecret});
}

/// Kills a Paceline whose agents have begun, and expects that `traces`, which lists what they bring, runs
/// dry.
void expect_a_kill_to_leave_nothing(const Bed& bed, const FaultyJob& job, const std::string& traces) {
  const Started attach(job.attach_command({"--for", "10m"}), bed.variables());
  ASSERT_TRUE(eventually([&] { return !bed.sh(traces).empty(); }, 60));
  kill(attach.pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] { return bed.sh(traces).empty(); }, 60)) << bed.sh(traces);
}

Ran attach_on(const Bed& bed, std::vector<std::string> words) {
  words.insert(words.begin(), {"attach", "--for", "2s"});
  return run_paceline(words, bed.variables());
}

TEST(AttachOnSlurm, NamesEachFaultOfRealPyTorchUnderSbatch) {
  const Bed bed("Slurm");
  FaultyJob job("faulty_job.py", 4, bed.dir() / "shared");
  const std::string port = std::to_string(std::stoi(bed.variables().at("BASE_PORT")) + 9);
  write_file_atomically(bed.dir() / "job.sbatch",
                        "#!/bin/sh\n" + exports_of(job.variables()) + "srun sh -c " +
                            shell_quote(torchrun_on_node(job, "$SLURM_NODEID", "127.0.0.1", port)) +
                            " | tee job.log\n");
  const std::string id =
      bed.sh("sbatch --parsable --nodes=2 --ntasks-per-node=1 --exclusive --gres=gpu:2 job.sbatch");
  job.reach_by({"--job", id}, bed.variables());
  job.expect_healthy("data", 1);
  EXPECT_EQ(read_json(job.evidence() / "stacks.node-1.json")["host"].text(), "node2");
  expect_a_kill_to_leave_nothing(bed, job, "squeue --steps --noheader --format=%j | grep paceline || true");
  job.expect_each_named(kPyTorchFaults);
  job.order("end");
  job.expect_right_results();
  EXPECT_TRUE(eventually(
      [&] { return bed.sh("squeue -h --states=all --format=%T --jobs=" + id) == "COMPLETED"; }, 60));
}

TEST(AttachOnSlurm, FindsAnArraysTaskAndSaysWhyOtherJobsCannotBeLookedAt) {
  const Bed bed("Slurm");
  const std::string array = bed.sh(
      "sbatch --parsable --array=1-2 --ntasks=2 --wrap 'srun sh -c \"touch "
      "up.\\$SLURM_ARRAY_TASK_ID.\\$SLURM_PROCID; exec sleep 600\"'");
  const std::string held = bed.sh("sbatch --parsable --hold --wrap true");
  ASSERT_TRUE(eventually([&] { return bed.sh("ls | grep -c ^up || true") == "4"; }, 60));
  const Ran task = attach_on(bed, {"--json", "--job", array + "_1"});
  ASSERT_LE(task.status, 1) << task.err;
  EXPECT_EQ(parse_json(task.out, "the answer")["ranks"].integer(), 2);
  for (const auto& [id, message] :
       {std::pair(array, "is an array"), {held, "it is PENDING"}, {"999", "knows no job 999"}}) {
    const Ran ran = attach_on(bed, {"--job", id});
    EXPECT_EQ(ran.status, 2);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

TEST(AttachOnSlurm, TakesAHeterogeneousJobWhole) {
  const Bed bed("Slurm");
  write_file_atomically(bed.dir() / "task", "touch up.$SLURM_PROCID; exec sleep 600\n");
  write_file_atomically(bed.dir() / "job.sbatch",
                        "#!/bin/sh\n#SBATCH -n2 -w node1\n#SBATCH hetjob\n#SBATCH -n1 -w node2\n"
                        "srun --mpi=none sh task : sh task\n");
  const std::string id = bed.sh("sbatch --parsable job.sbatch");
  ASSERT_TRUE(eventually([&] { return bed.sh("ls | grep -c ^up || true") == "3"; }, 120));
  const Ran ran = attach_on(bed, {"--json", "--job", id + "+1"});
  ASSERT_LE(ran.status, 1) << ran.err;
  EXPECT_EQ(parse_json(ran.out, "the answer")["ranks"].integer(), 3);
}

/// A pod with a read-only root and a sidecar, which takes PyTorch from the machine.
Value training_pod(const FaultyJob& job, int node) {
  Value volumes = parse_json(R"([{"name": "scratch", "emptyDir": {}}])", "volumes");
  Value mounts = parse_json(R"([{"name": "scratch", "mountPath": "/scratch"}])", "mounts");
  for (const std::string& path :
       std::vector<std::string>{conda_prefix("pytorch"), job.source(), job.marks(), "/lib", "/lib64"}) {
    const std::string name = "v" + std::to_string(volumes.items().size());
    volumes.push(Value::map({{"name", name}, {"hostPath", Value::map({{"path", path}})}}));
    mounts.push(Value::map({{"name", name}, {"mountPath", path}, {"readOnly", path != job.marks()}}));
  }
  const std::string script =
      exports_of(job.variables()) + "export GLOO_SOCKET_IFNAME=eth0 TMPDIR=/scratch USER=root\n" +
      (node == 0 ? "hostname -i >$MARKS/address\n" : "until [ -s $MARKS/address ]; do sleep 0.2; done\n") +
      "exec " + torchrun_on_node(job, std::to_string(node), "`cat $MARKS/address`", "29500");
  const auto container = [&](const char* name, const std::string& command) {
    return Value::map({{"name", name},
                       {"image", "localhost/busybox"},
                       {"imagePullPolicy", "Never"},
                       {"command", Value::List{"sh", "-c", command}},
                       {"securityContext", Value::map({{"readOnlyRootFilesystem", true}})}});
  };
  return Value::map(
      {{"apiVersion", "v1"},
       {"kind", "Pod"},
       {"metadata",
        Value::map({{"name", "train-" + std::to_string(node)}, {"labels", Value::map({{"app", "train"}})}})},
       {"spec",
        Value::map({{"restartPolicy", "Never"},
                    {"terminationGracePeriodSeconds", 0},
                    {"volumes", volumes},
                    {"containers", Value::List{container("sidecar", "sleep 3600"),
                                               container("main", script).set("volumeMounts", mounts)}}})}});
}

TEST(AttachOnKubernetes, NamesEachFaultOfRealPyTorchInPods) {
  const auto bed = Bed::of("Kubernetes");
  FaultyJob job("faulty_job.py", 4, bed->dir() / "shared");
  for (const int node : {0, 1})
    write_json(job.marks() / "pods" / (std::to_string(node) + ".json"), training_pod(job, node));
  bed->sh("kubectl create -f " + (job.marks() / "pods").string());
  job.reach_by({"--pods", "app=train", "--namespace", "default"}, bed->variables());
  job.expect_healthy("data", 1);
  expect_a_kill_to_leave_nothing(*bed, job,
                                 "kubectl exec train-1 -c main -- find /scratch /dev -name 'paceline-*'");
  job.expect_each_named(kPyTorchFaults);
  job.order("end");
  job.expect_right_results();
  EXPECT_THAT(attach_on(*bed, {"--pods", "app=other"}).err, HasSubstr("no running pod matches"));
  bed->sh("kubectl delete pods --selector=app=train");
}

TEST(AttachOverSsh, FindsTheJobAmongAllElseAndGoesOnWithoutALostHost) {
  const Bed bed("Ssh");
  FaultyJob job("faulty_job.py", 4, bed.dir() / "shared");
  const std::string config = bed.dir() / "ssh_config";
  const std::string port = std::to_string(std::stoi(bed.variables().at("BASE_PORT")) + 9);
  // The hosts have a /tmp of their own, in which the checkout may lie.
  fs::copy_file(job.source(), job.marks() / job.source().filename());
  const auto start = [&](int node) {
    const std::string command = replaced(torchrun_on_node(job, std::to_string(node), "127.0.0.1", port),
                                         job.source().parent_path().string(), job.marks().string());
    return std::vector<std::string>{"ssh", "-F", config, "host" + std::to_string(node + 1),
                                    exports_of(job.variables()) + command};
  };
  const Started first(start(0)), second(start(1));
  const std::string target = "{ssh: {hosts: 'host[1-2]', args: [-F, " + config + "]}}";
  job.reach_by({"--target", target});
  job.expect_each_named({"sleep"});
  EXPECT_TRUE(read_json(job.evidence() / "stacks.node-0.json")["covers_job"].boolean());
  expect_a_kill_to_leave_nothing(bed, job, "find tmp -maxdepth 2 -name 'paceline-*'");
  job.order("data");

  job.reach_by(
      {"--target", replaced(target, "'host[1-2]'",
                            "[host1, {host: host2, port: " + std::to_string(std::stoi(port) - 1) + "}]")});
  EXPECT_EQ(job.look().status, 0);
  EXPECT_FALSE(read_json(job.evidence() / "stacks.node-0.json")["covers_job"].boolean());
  EXPECT_THAT(read_json(job.evidence() / "stacks.node-1.json")["error"].text(),
              AllOf(HasSubstr("Cannot reach host host2"), HasSubstr("refused")));

  const Started other({"ssh", "-F", config, "host1",
                       "touch " + (job.marks() / "other").string() + "; RANK=0 WORLD_SIZE=1 exec sleep 600"});
  ASSERT_TRUE(eventually([&] { return fs::exists(job.marks() / "other"); }));
  EXPECT_THAT(attach_on(bed, {"--target", target}).err, HasSubstr("several jobs run on host1, host2"));
}

}  // namespace
}  // namespace paceline::testing
