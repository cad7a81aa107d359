#include "launch/backends/kubernetes/objects.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <csignal>

#include "agent/containers/payload.h"
#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/architecture.h"
#include "launch/backends/backends.h"
#include "launch/backends/client.h"

namespace paceline::launch {
namespace kubernetes {
namespace {

/// Kubernetes keeps a finished Job whose Paceline never came back to delete it for at least this long.
constexpr double kSecondsAfterFinished = 600;
/// Volcano reads this from a Job, and then starts so many of its pods together or none.
constexpr const char* kGangSizeAnnotation = "scheduling.volcano.sh/group-min-member";

Value metadata(const KubernetesTarget& target, const RunPlace& run, const Job& job) {
  const Value labels =
      Value::map({{"app.kubernetes.io/managed-by", "paceline"}, {kRunLabel, run.id}, {kJobLabel, job.id}});
  return Value::map(
      {{"labels", merged(target.labels, labels)},
       {"annotations", merged(target.annotations, Value::map({{"paceline/trial", job.name}}))}});
}

Value object(const char* version, const char* kind, const KubernetesTarget& target, const RunPlace& run,
             const Job& job) {
  const Value own = without_empty({{"name", object_name(job.id)}, {"namespace", target.name_space}});
  return Value::map(
      {{"apiVersion", version}, {"kind", kind}, {"metadata", merged(own, metadata(target, run, job))}});
}

/// Docker's "16g" is Kubernetes' "16Gi".
std::string shared_memory(const KubernetesTarget& target, const Container& container) {
  if (!target.shared_memory.empty()) return target.shared_memory;
  const std::string& size = container.shm_size;
  const std::size_t unit = size.find_first_of("kmgKMG");
  if (unit == std::string::npos) return size.substr(0, size.find_first_of("bB"));
  return size.substr(0, unit) + static_cast<char>(std::toupper(size[unit])) + "i";
}

/// Storage holds a pod's volumes, and where its containers mount them.
struct Storage {
  Value volumes;
  Value mounts;

  void add(const std::string& name, const std::string& path, const char* kind, Value source,
           bool read_only = false) {
    const auto is_there = [&](const Value& mount) { return mount["mountPath"].text() == path; };
    if (std::ranges::any_of(mounts.items(), is_there)) return;
    volumes.push(Value::map({{"name", name}, {kind, std::move(source)}}));
    Value mount = Value::map({{"name", name}, {"mountPath", path}});
    if (read_only) mount.set("readOnly", true);
    mounts.push(std::move(mount));
  }
};

Storage storage_of(const KubernetesTarget& target, const Job& job) {
  Storage storage{target.volumes, target.volume_mounts};
  storage.add("paceline", kPodFolder, "emptyDir", Value::map());
  // The 64 MiB that a container gets otherwise are too little for NCCL and for data loaders.
  const Value memory =
      without_empty({{"medium", "Memory"}, {"sizeLimit", shared_memory(target, *job.container)}});
  storage.add("shared-memory", "/dev/shm", "emptyDir", memory);
  for (int index = 0; const Mount& mount : job.container->mounts) {
    const fs::path source = (fs::path(job.directory) / mount.source).lexically_normal();
    storage.add("mount-" + std::to_string(index++), mount.target, "hostPath",
                Value::map({{"path", source.string()}}), mount.read_only);
  }
  return storage;
}

Value named(const std::vector<std::string>& names, const char* wrapper = nullptr) {
  Value list = Value::list();
  for (const std::string& name : names) {
    const Value reference = Value::map({{"name", name}});
    list.push(wrapper != nullptr ? Value::map({{wrapper, reference}}) : reference);
  }
  return list;
}

/// Both containers get the same resources: a quota wants them on each, and only the larger request counts.
Value container(const char* name, const std::string& image, const std::vector<std::string>& command,
                const KubernetesTarget& target, const Job& job, const Value& mounts, const Value& confined) {
  constexpr std::array kPolicies = {"IfNotPresent", "Always", "Never"};
  Value spec = Value::map({{"name", name},
                           {"image", image},
                           {"imagePullPolicy", kPolicies.at(static_cast<std::size_t>(job.container->pull))},
                           {"command", command},
                           {"terminationMessagePolicy", "FallbackToLogsOnError"},
                           {"volumeMounts", mounts}});
  Value limits = target.resources;
  if (target.gpus_per_node.value_or(0) > 0) limits.set(target.gpu_resource, *target.gpus_per_node);
  if (!limits.entries().empty()) spec.set("resources", Value::map({{"limits", limits}}));
  if (!target.secrets.empty()) spec.set("envFrom", named(target.secrets, "secretRef"));
  if (!job.container->capabilities.empty()) {
    spec.set("securityContext",
             Value::map({{"capabilities", Value::map({{"add", job.container->capabilities}})}}));
  }
  return merged(merged(std::move(spec), confined), target.container, Nulls::kReplace);
}

/// Confines the pods to the job's hosts, one on each. The scheduler still sees to it that they fit there.
Value with_pinned_hosts(Value spec, const Job& job) {
  if (job.hosts.empty()) return spec;
  // A term for a field may have only one value.
  Value terms = Value::list();
  for (const std::string& host : job.hosts) {
    const Value is_host =
        Value::map({{"key", "metadata.name"}, {"operator", "In"}, {"values", Value::List{host}}});
    terms.push(Value::map({{"matchFields", Value::List{is_host}}}));
  }
  Value::List apart = spec["affinity"]["podAntiAffinity"][kRequiredRules].items();
  apart.push_back(
      Value::map({{"labelSelector", Value::map({{"matchLabels", Value::map({{kJobLabel, job.id}})}})},
                  {"topologyKey", "kubernetes.io/hostname"}}));
  const Value affinity = Value::map(
      {{"nodeAffinity", Value::map({{kRequiredRules, Value::map({{"nodeSelectorTerms", terms}})}})},
       {"podAntiAffinity", Value::map({{kRequiredRules, apart}})}});
  return merged(std::move(spec), Value::map({{"affinity", affinity}}));
}

Value pod_spec(const KubernetesTarget& target, const Job& job, Confinement confinement) {
  constexpr double kSecondsToSendFiles = 30;
  const Storage storage = storage_of(target, job);
  const std::string keep = std::to_string(std::llround(std::ceil(target.keep)));
  // Some `sleep`s take only whole seconds.
  const std::string await_payload = fmt::format(
      "trap 'exit 1' TERM; n=0; until [ -e {}/{} ]; do [ $n -lt {}0 ] || exit 1; "
      "if sleep 0.1; then n=$((n + 1)); else sleep 1; n=$((n + 10)); fi; done",
      kPodFolder, kPayloadMark, keep);
  const std::string& image = job.container->image;
  const Value setup = container(kSetupContainer, target.helper_image.empty() ? image : target.helper_image,
                                {"sh", "-c", await_payload}, target, job, storage.mounts,
                                confined_container(confinement, !target.helper_image.empty()));
  const Value main =
      container(kMainContainer, image, {fs::path(kPodFolder) / agent::kAgentProgram, "pod", kPodFolder, keep},
                target, job, storage.mounts, confined_container(confinement, false));
  std::vector<std::string> pull_secrets = target.image_pull_secrets;
  if (!target.registry_logins.empty()) pull_secrets.push_back(object_name(job.id));
  Value spec =
      without_empty({{"restartPolicy", "Never"},
                     {"subdomain", object_name(job.id)},
                     {"enableServiceLinks", false},
                     {"terminationGracePeriodSeconds", std::llround(job.stop_grace + kSecondsToSendFiles)},
                     {"initContainers", Value::List{setup}},
                     {"containers", Value::List{main}},
                     {"volumes", storage.volumes},
                     {"serviceAccountName", target.service_account},
                     {"nodeSelector", node_selector_of(target)},
                     {"tolerations", target.tolerations},
                     {"imagePullSecrets", named(pull_secrets)}});
  return with_pinned_hosts(
      merged(merged(std::move(spec), confined_pod(confinement)), target.pod, Nulls::kReplace), job);
}

void read_waiting(const Value& waiting, Pod& pod) {
  const std::string reason = waiting["reason"].text();
  const std::string message = lowercase(waiting["message"].text());
  const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
  // A registry that is slow or busy gets more time than one that has said no.
  const bool is_refused =
      says("not found") || says("denied") || says("unauthorized") || says("manifest unknown");
  if (reason == "ErrImageNeverPull" || reason == "InvalidImageName" || is_refused) {
    pod.fault = {.error = "pod " + pod.name + " cannot start: " + reason_and_message(waiting)};
  } else if (!reason.empty() && reason != "ContainerCreating" && reason != "PodInitializing") {
    pod.obstacle = reason_and_message(waiting);
  }
}

void read_end(const Value& status, const Value& setup, const Value& main, Pod& pod) {
  const Value& ended = main.is_null() ? setup : main;
  const Value& disruption = item_with(status["conditions"], "type", "DisruptionTarget");
  const std::string name = "pod " + pod.name;
  if (ended["reason"].text() == "OOMKilled") {
    pod.fault = {.out_of_memory = true};
  } else if (!status["reason"].text().empty() || disruption["status"].text() == "True") {
    pod.fault = {
        .error = name + " was ended: " + reason_and_message(status["reason"].is_null() ? disruption : status),
        .worth_retrying = true};
  } else if (ended["reason"].text() == "StartError" || ended["reason"].text() == "ContainerCannotRun") {
    pod.fault = {.error = name + " cannot start: " + reason_and_message(ended) +
                          (main.is_null() ? "; an image with no sh needs the target's helper_image" : "")};
  } else if (pod.stage == Pod::Stage::kLeaving) {
    pod.fault = {.error = name + " was deleted", .worth_retrying = true};
  } else if (ended["exitCode"].integer() == ExitStatus{.signal = SIGKILL}.shell_code()) {
    pod.fault = {.error = name +
                          " was killed whole by SIGKILL, and Kubernetes gives no reason; its node may have "
                          "run out of memory",
                 .worth_retrying = true};
  } else {
    pod.fault = {.error = name + " ended before its files were fetched (" + reason_and_message(ended) + ")",
                 .worth_retrying = true};
  }
}

Pod read_pod(const Value& object) {
  const Value& status = object["status"];
  const Value& index = object["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"];
  Pod pod{.name = object["metadata"]["name"].text(),
          .uid = object["metadata"]["uid"].text(),
          .index = static_cast<int>(parse_integer(index.text()).value_or(-1)),
          .address = status["podIP"].text(),
          .node = object["spec"]["nodeName"].text(),
          .is_in_gang = object["spec"]["schedulerName"].text() == "volcano" ||
                        !object["metadata"]["annotations"]["scheduling.k8s.io/group-name"].is_null()};
  for (const Value& gate : object["spec"]["schedulingGates"].items())
    pod.gates.push_back(printable(gate["name"].text()));
  const Value& setup = item_with(status["initContainerStatuses"], "name", kSetupContainer)["state"];
  const Value& main = item_with(status["containerStatuses"], "name", kMainContainer)["state"];
  pod.has_log = !main["terminated"].is_null();
  const std::string phase = status["phase"].text();
  const bool is_leaving = !object["metadata"]["deletionTimestamp"].is_null();
  if (is_leaving || phase == "Failed" || phase == "Succeeded" || !main["terminated"].is_null()) {
    pod.stage = is_leaving ? Pod::Stage::kLeaving : Pod::Stage::kEnded;
    read_end(status, setup["terminated"], main["terminated"], pod);
  } else if (!main["running"].is_null() && !pod.address.empty()) {
    pod.stage = Pod::Stage::kRunning;
  } else if (!setup["running"].is_null()) {
    pod.stage = Pod::Stage::kWantsPayload;
  } else {
    const Value& scheduling = item_with(status["conditions"], "type", "PodScheduled");
    // A pod behind a scheduling gate is in a queue, and may wait.
    if (scheduling["reason"].text() == "Unschedulable") pod.obstacle = reason_and_message(scheduling);
    read_waiting(setup["waiting"].is_null() ? main["waiting"] : setup["waiting"], pod);
  }
  return pod;
}

}  // namespace

std::string object_name(const std::string& job_id) { return "paceline-" + job_id; }

Value node_selector_of(const KubernetesTarget& target) {
  return merged(merged(Value::map({{kArchitectureLabel, kOwnArchitecture.label}}), target.node_selector),
                target.pod["nodeSelector"].is_map() ? target.pod["nodeSelector"] : Value::map());
}

std::string selector_of_any_architecture(const KubernetesTarget& target) {
  std::vector<std::string> labels;
  const Value selector = node_selector_of(target);
  for (const auto& [label, value] : selector.entries()) {
    if (label != kArchitectureLabel) labels.push_back(label + "=" + value.text());
  }
  return join(labels, ",");
}

Value job_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job,
                   Confinement confinement) {
  KubernetesTarget for_job = target;
  if (job.nodes > 1 && target.annotations.find(kGangSizeAnnotation) == nullptr)
    for_job.annotations.set(kGangSizeAnnotation, std::to_string(job.nodes));
  // The log of a pod that was killed goes with the Job, and `paceline resume` may still want it.
  const auto seconds_kept = std::llround(std::max(target.keep, kSecondsAfterFinished));
  // A pod that is started again would join ranks that are long past their start, so Paceline retries instead.
  return object("batch/v1", "Job", for_job, run, job)
      .set("spec", Value::map({{"completionMode", "Indexed"},
                               {"completions", job.nodes},
                               {"parallelism", job.nodes},
                               {"backoffLimit", 0},
                               {"ttlSecondsAfterFinished", seconds_kept},
                               {"template", Value::map({{"metadata", metadata(target, run, job)},
                                                        {"spec", pod_spec(target, job, confinement)}})}}));
}

Value service_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job,
                       const std::string& owner_uid) {
  return merged(object("v1", "Service", target, run, job), owned_by_job(job, owner_uid))
      .set("spec", Value::map({{"clusterIP", "None"},
                               {"publishNotReadyAddresses", true},
                               {"selector", Value::map({{kJobLabel, job.id}})}}));
}

Value pull_secret_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job,
                           const Environment& secrets) {
  Value logins = Value::map();
  for (const auto& [registry, username, secret] : target.registry_logins)
    logins.set(registry, Value::map({{"username", username}, {"password", secrets.at(secret)}}));
  return object("v1", "Secret", target, run, job)
      .set("type", "kubernetes.io/dockerconfigjson")
      .set("stringData", Value::map({{".dockerconfigjson", to_json(Value::map({{"auths", logins}}))}}));
}

Value owned_by_job(const Job& job, const std::string& job_uid) {
  const Value owner = Value::map(
      {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", object_name(job.id)}, {"uid", job_uid}});
  return Value::map({{"metadata", Value::map({{"ownerReferences", Value::List{owner}}})}});
}

std::vector<std::string> kubectl(const KubernetesTarget& target, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {"kubectl"};
  if (!target.context.empty()) words.push_back("--context=" + target.context);
  if (!target.name_space.empty()) words.push_back("--namespace=" + target.name_space);
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

std::vector<std::string> create_command(const KubernetesTarget& target) {
  return kubectl(target, {"create", "--filename=-", "--output=jsonpath={.metadata.uid}"});
}

std::map<std::string, Objects> read_objects(const Value& list) {
  std::map<std::string, Objects> all;
  for (const Value& object : list["items"].items()) {
    const Value& metadata = object["metadata"];
    Objects& objects = all[metadata["labels"][kJobLabel].text()];
    if (object["kind"].text() == "Pod") {
      objects.pods.push_back(read_pod(object));
    } else if (metadata["deletionTimestamp"].is_null()) {
      objects.job_uid = metadata["uid"].text();
      objects.suspended = object["spec"]["suspend"].boolean();
      objects.queue = metadata["labels"]["kueue.x-k8s.io/queue-name"].text();
      objects.failure = reason_and_message(item_with(object["status"]["conditions"], "type", "Failed"));
    }
  }
  return all;
}

std::vector<Pod> in_order_of_hosts(std::vector<Pod> pods, const std::vector<std::string>& hosts) {
  std::vector<bool> is_taken(hosts.size());
  for (const bool has_node : {true, false}) {
    for (Pod& pod : pods) {
      if (pod.has_node() != has_node) continue;
      const auto index = has_node ? std::ranges::find(hosts, pod.node) - hosts.begin()
                                  : std::find(is_taken.begin(), is_taken.end(), false) - is_taken.begin();
      pod.index = index < std::ssize(hosts) ? static_cast<int>(index) : -1;
      if (pod.index >= 0) is_taken[pod.index] = true;
    }
  }
  return pods;
}

std::string reason_and_message(const Value& status) {
  const std::string message = last_words(status["message"].text(), kLongestMessage);
  return status["reason"].text() + (message.empty() ? "" : ": " + message);
}

const Value& item_with(const Value& list, const char* key, std::string_view wanted) {
  static const Value nothing;
  const auto found =
      std::ranges::find(list.items(), wanted, [&](const Value& item) { return item[key].text(); });
  return found == list.items().end() ? nothing : *found;
}

}  // namespace kubernetes

std::string submission_text(const KubernetesTarget& target, const Submission& submission) {
  using namespace kubernetes;
  const std::string command = "$ " + shell_command(create_command(target)) + "\n";
  const std::string secret = target.registry_logins.empty() ? "" : command + "(the pull Secret, not shown)\n";
  return secret + command + to_pretty_json(job_manifest(target, submission.run, submission.job)) + command +
         to_pretty_json(service_manifest(target, submission.run, submission.job, "UID"));
}

}  // namespace paceline::launch
