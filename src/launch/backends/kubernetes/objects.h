#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "experiment/targets/target.h"
#include "launch/backend.h"
#include "launch/backends/kubernetes/security.h"

// These functions write the manifests of a trial's Kubernetes objects, and read what their states mean for
// it.
namespace paceline::launch::kubernetes {

inline constexpr const char* kRunLabel = "paceline/run";
inline constexpr const char* kJobLabel = "paceline/job";
inline constexpr const char* kSetupContainer = "paceline-setup";
inline constexpr const char* kMainContainer = "main";
/// Both containers mount this folder. The setup container ends when it finds `kPayloadMark` there.
inline constexpr const char* kPodFolder = "/paceline";
inline constexpr const char* kPayloadMark = "ready";

/// The key under which an affinity has the rules that must be met.
inline constexpr const char* kRequiredRules = "requiredDuringSchedulingIgnoredDuringExecution";

/// A refusal lists all the fields at fault on one line, so Kubernetes' messages may be this long.
inline constexpr std::size_t kLongestMessage = 4000;

/// The name that a trial's Job, Service and pull Secret share.
std::string object_name(const std::string& job_id);

/// The labels that a node must have. They include Paceline's own architecture.
Value node_selector_of(const KubernetesTarget& target);
/// The other labels, as kubectl's --selector takes them.
std::string selector_of_any_architecture(const KubernetesTarget& target);

Value job_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job,
                   Confinement confinement = Confinement::kNone);
Value service_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job,
                       const std::string& owner_uid);
/// The Secret with which the pods log in to the target's registries. It holds passwords, so it is never
/// stored.
Value pull_secret_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job,
                           const Environment& secrets);
/// The fields by which an object belongs to the trial's Job, so that it goes when the Job does.
Value owned_by_job(const Job& job, const std::string& job_uid);

/// `kubectl` with the target's context and namespace, and then `arguments`.
std::vector<std::string> kubectl(const KubernetesTarget& target, const std::vector<std::string>& arguments);
/// The command that reads a manifest from its input, and prints the new object's uid.
std::vector<std::string> create_command(const KubernetesTarget& target);

/// A Pod is what Kubernetes says of one node of a trial.
struct Pod {
  enum class Stage { kWaiting, kWantsPayload, kRunning, kLeaving, kEnded };

  std::string name;
  std::string uid;
  int index = 0;
  std::string address;
  /// Empty until the scheduler has chosen one.
  std::string node;
  /// Volcano places it, together with the trial's other pods.
  bool is_in_gang = false;
  /// Its main container has ended, and has left a log.
  bool has_log = false;
  /// The scheduling gates behind which a queue holds it.
  std::vector<std::string> gates;
  Stage stage = Stage::kWaiting;
  /// Why it has not started, when that may pass by itself.
  std::string obstacle;
  /// Why it never will, or has ended.
  std::optional<JobEnd> fault;

  bool has_node() const { return !node.empty(); }
};

/// Objects is what Kubernetes says of one trial's Job and its pods.
struct Objects {
  /// Empty when there is no Job, or it is being deleted.
  std::string job_uid;
  bool suspended = false;
  /// The Job's queue in Kueue, if it names one.
  std::string queue;
  /// Why the Job has failed, if it has.
  std::string failure;
  std::vector<Pod> pods;
};

/// Reads the output of `kubectl get pods,jobs --output=json`. The keys are the ids of Paceline's jobs.
std::map<std::string, Objects> read_objects(const Value& list);

/// The pods of a Job are all alike, so the scheduler deals a placed job's hosts out among them in any order.
/// This gives each pod the index of its host, and those that have none yet the indexes that are left.
std::vector<Pod> in_order_of_hosts(std::vector<Pod> pods, const std::vector<std::string>& hosts);

/// The reason and the message of a condition, a state or an event, safe to print.
std::string reason_and_message(const Value& status);
/// The item of a list whose `key` has the `wanted` text, or null.
const Value& item_with(const Value& list, const char* key, std::string_view wanted);

}  // namespace paceline::launch::kubernetes
