#include <gmock/gmock.h>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/text.h"
#include "job/architecture.h"
#include "launch/backends/kubernetes/objects.h"
#include "launch/backends/kubernetes/waiting.h"
#include "launch/backends/slurm/nodes.h"
#include "launch/backends/slurm/queue.h"
#include "launch/backends/slurm/scripts.h"

namespace paceline::launch {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename Settings>
Settings settings_from(const std::string& yaml) {
  const Value document = parse_yaml(yaml, "t.yaml");
  return std::get<Settings>(read_target(Field(document, "t.yaml")).settings);
}

Job two_nodes() {
  return {.id = "r-0-1",
          .name = "a\nb #1",
          .nodes = 2,
          .ranks_per_node = 4,
          .directory = "/home/me",
          .timeout = 3600,
          .secrets = {{"HF_TOKEN", "hidden"}}};
}

std::string meaning(const std::optional<JobEnd>& end) {
  if (!end) return "goes on";
  if (end->timed_out || end->out_of_memory) return end->timed_out ? "time" : "memory";
  return end->error.empty() ? "records" : end->worth_retrying ? "retry" : "error";
}

TEST(SlurmScripts, HoldEverySettingAndNoSecret) {
  const auto target = settings_from<SlurmTarget>(
      "slurm: {partition: gpu, account: a, qos: q, reservation: r, constraint: 'x&y', nodelist: 'n[1-4]', "
      "exclude: n2, "
      "gpus_per_node: 8, modules: [rocm/6], sbatch_args: [--switches=1], srun_args: [--label]}");
  EXPECT_EQ(
      shell_command(slurm::job_command(target, two_nodes(), "/r un", {"n1"})),
      "sbatch --parsable --job-name=paceline-r-0-1 --nodes=2 --ntasks-per-node=1 --no-requeue --export=ALL "
      "--output=/dev/null --partition=gpu --account=a --qos=q --reservation=r '--constraint=x&y' "
      "--nodelist=n3,n4 --exclude=n2 --gpus-per-node=8 --exclusive --mem=0 --time=01:06:00 --switches=1 "
      "'/r un/slurm.sh'");
  EXPECT_EQ(slurm::job_script(target, two_nodes(), "/r un", "/kit"),
            R"(#!/bin/bash
# a\nb #1
exec &>>'/r un/slurm.out' || exit
note_end() { echo $? >'/r un/.mailbox-r-0-1/ended'; }
trap note_end EXIT
for setup in /etc/profile.d/{modules,lmod,z00_lmod}.sh; do
  type module &>/dev/null || [[ ! -f $setup ]] || source "$setup"
done
module load rocm/6 || exit
)"
            "srun --job-name=paceline-r-0-1 --nodes=2 --ntasks=2 --ntasks-per-node=1 --whole --cpu-bind=none "
            "--mpi=none --export=ALL --input=none --kill-on-bad-exit=1 --wait=0 --label "
            R"sh(/bin/sh -c 'is=$(uname -m 2>/dev/null); [ "${is:=x86_64}" != x86_64 ] || exec "$@"; )sh"
            R"sh(echo "$SLURMD_NODENAME is $is, and this Paceline is for x86_64"; exit 1' sh )sh"
            "/kit/paceline-agent slurm '/r un' r-0-1\n");
}

TEST(SlurmScripts, ASharedNodeGivesEachRankAProcessorAndPyxisWrapsTheAgent) {
  const auto target = settings_from<SlurmTarget>("slurm: {exclusive: false, time: 2d}");
  EXPECT_THAT(shell_command(slurm::job_command(target, two_nodes(), "/r")),
              HasSubstr("--output=/dev/null --cpus-per-task=4 --time=48:00:00 /r/slurm.sh"));
  Job job = two_nodes();
  job.container = Container{"nvcr.io/a:1", Container::Runtime::kPyxis};
  EXPECT_THAT(slurm::job_script(target, job, "/r", "/kit", "77"),
              ::testing::ContainsRegex(
                  "--jobid=77 .* --overlap '--container-image=nvcr.io#a:1' .*/kit:/kit:ro.* /kit/pace"));
}

TEST(SlurmStates, EachHasAMeaning) {
  const std::vector<std::pair<const char*, const char*>> table = {
      {"goes on",
       "PENDING RUNNING SUSPENDED CONFIGURING COMPLETING RESIZING SIGNALING STAGE_OUT STOPPED REQUEUED "
       "REQUEUE_FED PENDING:Resources PENDING:PartitionNodeLimit PENDING:QOSMaxJobsPerUserLimit "
       "PENDING:QOSMaxGRESPerUser PENDING:JobHeldAdmin"},
      {"records", "COMPLETED FAILED"},
      {"time", "TIMEOUT"},
      {"memory", "OUT_OF_MEMORY"},
      {"retry", "PREEMPTED NODE_FAIL BOOT_FAIL REQUEUE_HOLD SPECIAL_EXIT REVOKED"},
      {"error",
       "CANCELLED DEADLINE RESV_DEL_HOLD PENDING:PartitionTimeLimit PENDING:QOSMaxWallDurationPerJobLimit"}};
  for (const auto& [expected, states] : table) {
    for (const std::string_view state : split(states, ' ')) {
      const auto parts = split(state, ':');
      EXPECT_EQ(meaning(slurm::end_in_state({"1", std::string(parts.front()), std::string(parts.back())})),
                expected)
          << state;
    }
  }
}

TEST(SlurmStates, OnePartitionsRefusalIsNotFinalWhenThereIsAnother) {
  EXPECT_EQ(meaning(slurm::end_in_state({"1", "PENDING", "PartitionTimeLimit", "n", "long,short"})),
            "goes on");
  EXPECT_EQ(meaning(slurm::end_in_state({"1", "PENDING", "DependencyNeverSatisfied", "n", "long,short"})),
            "error");
}

TEST(SlurmNodes, AnotherArchitectureIsRefusedOnlyWhereTheTrialIsSureToMeetIt) {
  const auto nodes = slurm::parse_nodes(
      "NodeName=a1 Arch=sparc Partitions=far,all\nNodeName=a2 Arch=sparc Partitions=far\n"
      "NodeName=asleep Partitions=cloud\nNodeName=x Arch=" +
      std::string(kOwnArchitecture.machine) + " Partitions=all\n");
  const auto problem = [&](const std::string& keys, const std::vector<std::string>& allocation = {}) {
    return slurm::architecture_problem(nodes, settings_from<SlurmTarget>("slurm: {" + keys + "}"),
                                       allocation);
  };
  EXPECT_THAT(problem("partition: far"), HasSubstr("a1, a2 are sparc, and"));
  EXPECT_THAT(problem("nodelist: [x, a2]"), HasSubstr("a2 is sparc, and"));
  EXPECT_THAT(problem("", {"a1"}), HasSubstr("a1 is sparc, and"));
  for (const char* keys : {"", "partition: all", "partition: 'far,cloud'", "nodelist: [x, a2], exclude: a2",
                           "partition: far, sbatch_args: [-pall]"})
    EXPECT_EQ(problem(keys), "") << keys;
}

TEST(SlurmNodes, AStepAsksForTheGpusThatEnoughNodesHave) {
  const std::string shown =
      "JobId=8 Nodes=other GRES=gpu:8(IDX:0-7) TresPerJob=gres/gpu:8\n"
      "JobId=7 NumNodes=3 JOB_GRES=gpu:a:7 Nodes=n[1-2] Mem=0 GRES=gpu:a:2(IDX:0,3),gpu:b:1(IDX:4),nic:1 "
      "Nodes=n3 GRES=gpu:a:1(IDX:0) TresPerJob=gres/gpu:7\n"
      "JobId=9 Nodes=n1 GRES=gpu:2(IDX:0-1) TresPerNode=gres/gpu:2\n";
  const auto held = slurm::gpus_to_ask_for(shown, "7");
  SlurmTarget step;
  EXPECT_EQ(slurm::choose_gpus(held, 3, step), 1);
  EXPECT_EQ(slurm::choose_gpus(held, 2, step), 3);
  EXPECT_THAT(step.exclude, ElementsAre("n3"));
  step.srun_args = {"--gres=gpu:1"};
  EXPECT_EQ(slurm::choose_gpus(held, 1, step), 0);
  EXPECT_TRUE(slurm::gpus_to_ask_for(shown, "9").empty());
}

TEST(SlurmStates, AreReadAmongOtherOutput) {
  EXPECT_THAT(slurm::parse_listing("CLUSTER: a\n7|PENDING|ReqNodeNotAvail, Reserved|a,b|x|y\nz\n"),
              ElementsAre(slurm::Listed{"7", "PENDING", "ReqNodeNotAvail, Reserved", "x|y", "a,b"}));
  EXPECT_TRUE(slurm::is_passing_refusal("sbatch: error: QOSMaxSubmitJobPerUserLimit"));
  EXPECT_TRUE(slurm::is_passing_refusal("Unable to contact slurm controller (connect failure)"));
  EXPECT_FALSE(slurm::is_passing_refusal("Invalid account or account/partition combination specified"));
}

TEST(KubernetesManifests, HoldEverySettingAndNoSecret) {
  const auto target = settings_from<KubernetesTarget>(R"(kubernetes: {
    namespace: ml, service_account: trainer, gpu_resource: amd.com/gpu, gpus_per_node: 8, resources: {cpu: 4},
    secrets: [hub], image_pull_secrets: [registry], helper_image: busybox, node_selector: {pool: a}, labels: {team: x},
    tolerations: [{key: gpu}], volumes: [{path: /data, claim: sets, read_only: true}], pod: {hostNetwork: true},
    container: {securityContext: {runAsUser: 7}}})");
  Job job = two_nodes();
  job.container = Container{.image = "train:1",
                            .mounts = {{"x", "/x"}, {"y", "/data"}},
                            .shm_size = "16g",
                            .capabilities = {"IPC_LOCK"}};
  const Value manifest = kubernetes::job_manifest(target, {"r"}, job);
  Value expected = parse_yaml(R"(
apiVersion: batch/v1
kind: Job
metadata:
  name: paceline-r-0-1
  namespace: ml
  labels: &labels {team: x, app.kubernetes.io/managed-by: paceline, paceline/run: r, paceline/job: r-0-1}
  annotations: {paceline/trial: "a\nb #1", scheduling.volcano.sh/group-min-member: "2"}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata: {labels: *labels, annotations: {paceline/trial: "a\nb #1"}}
    spec:
      restartPolicy: Never
      subdomain: paceline-r-0-1
      enableServiceLinks: false
      terminationGracePeriodSeconds: 32
      initContainers:
        - name: paceline-setup
          image: busybox
          command: [sh, -c, "trap 'exit 1' TERM; n=0; until [ -e /paceline/ready ]; do [ $n -lt 36000 ] || exit 1;
                    if sleep 0.1; then n=$((n + 1)); else sleep 1; n=$((n + 10)); fi; done"]
          <<: &both
            imagePullPolicy: IfNotPresent
            terminationMessagePolicy: FallbackToLogsOnError
            volumeMounts:
              - {name: volume-0, mountPath: /data, readOnly: true}
              - {name: paceline, mountPath: /paceline}
              - {name: shared-memory, mountPath: /dev/shm}
              - {name: mount-0, mountPath: /x}
            resources: {limits: {cpu: "4", amd.com/gpu: 8}}
            envFrom: [{secretRef: {name: hub}}]
            securityContext: {capabilities: {add: [IPC_LOCK]}, runAsUser: 7}
      containers:
        - {name: main, image: "train:1", command: [/paceline/paceline-agent, pod, /paceline, "3600"], <<: *both}
      volumes:
        - {name: volume-0, persistentVolumeClaim: {claimName: sets}}
        - {name: paceline, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 16Gi}}
        - {name: mount-0, hostPath: {path: /home/me/x}}
      serviceAccountName: trainer
      nodeSelector: {kubernetes.io/arch: amd64, pool: a}
      tolerations: [{key: gpu}]
      imagePullSecrets: [{name: registry}]
      hostNetwork: true
)",
                              "expected");
  const auto sorted = [](const auto& self, const Value& value) -> Value {
    Value::Map entries = value.entries();
    Value::List items = value.items();
    std::ranges::sort(entries, {}, &Value::Entry::key);
    for (Value::Entry& entry : entries) entry.value = self(self, entry.value);
    for (Value& item : items) item = self(self, item);
    return value.is_map() ? Value::map(entries) : value.is_list() ? Value(items) : value;
  };
  EXPECT_EQ(to_pretty_json(sorted(sorted, manifest)), to_pretty_json(sorted(sorted, expected)));
  EXPECT_EQ(to_json(kubernetes::service_manifest(target, {"r"}, job, "u")["spec"]),
            R"({"clusterIP":"None","publishNotReadyAddresses":true,"selector":{"paceline/job":"r-0-1"}})");
}

TEST(KubernetesPods, EachStateHasAMeaning) {
  const auto pod_in = [](const std::string& status) {
    const std::string list =
        "items: [{kind: Pod, metadata: {name: p, labels: {paceline/job: j}}, status: {" + status + "}}]";
    return kubernetes::read_objects(parse_yaml(list, "list")).at("j").pods.at(0);
  };
  const auto main_is = [](const std::string& state) {
    return "containerStatuses: [{name: main, state: {" + state + "}}]";
  };
  const std::vector<std::pair<std::string, const char*>> table = {
      {"phase: Pending", "goes on"},
      {main_is("waiting: {reason: ErrImagePull, message: i/o timeout}"), "goes on"},
      {main_is("waiting: {reason: ErrImagePull, message: 'a:1: not found'}"), "error"},
      {main_is("waiting: {reason: InvalidImageName}"), "error"},
      {main_is("terminated: {reason: StartError}"), "error"},
      {main_is("terminated: {reason: OOMKilled}"), "memory"},
      {main_is("terminated: {reason: Error}"), "retry"},
      {"phase: Failed, reason: Evicted", "retry"},
      {"phase: Failed, conditions: [{type: DisruptionTarget, status: 'True', reason: PreemptionByScheduler}]",
       "retry"}};
  for (const auto& [status, expected] : table) EXPECT_EQ(meaning(pod_in(status).fault), expected) << status;
  EXPECT_EQ(pod_in("conditions: [{type: PodScheduled, reason: Unschedulable, message: m}]").obstacle,
            "Unschedulable: m");
  EXPECT_EQ(pod_in("conditions: [{type: PodScheduled, reason: SchedulingGated}]").obstacle, "");
}

TEST(KubernetesPods, AWarningCountsOnlyUntilSomethingNewerHappens) {
  const std::string warning = "{type: Warning, reason: FailedMount, lastTimestamp: '2025-01-01T00:00:01Z'}";
  const std::string pulling = "{type: Normal, reason: Pulling, eventTime: '2025-01-01T00:00:02.5Z'}";
  EXPECT_EQ(kubernetes::latest_warning(parse_yaml("items: [" + warning + "]", "")), "FailedMount");
  EXPECT_EQ(kubernetes::latest_warning(parse_yaml("items: [" + pulling + ", " + warning + "]", "")), "");
}

}  // namespace
}  // namespace paceline::launch
