#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "experiment/targets/target.h"
#include "launch/backend.h"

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

/// The name that a trial's Job, Service and pull Secret share.
std::string object_name(const std::string& job_id);

Value job_manifest(const KubernetesTarget& target, const RunPlace& run, const Job& job);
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
  int index = 0;
  std::string address;
  bool has_node = false;
  Stage stage = Stage::kWaiting;
  /// Why it has not started, when that may pass by itself.
  std::string obstacle;
  /// Why it never will, or has ended.
  std::optional<JobEnd> fault;
};

/// Objects is what Kubernetes says of one trial's Job and its pods.
struct Objects {
  /// Empty when there is no Job, or it is being deleted.
  std::string job_uid;
  bool suspended = false;
  /// Why the Job has failed, if it has.
  std::string failure;
  std::vector<Pod> pods;
};

/// Reads the output of `kubectl get jobs,pods --output=json`. The keys are the ids of Paceline's jobs.
std::map<std::string, Objects> read_objects(const Value& list);

/// The newest message in the output of `kubectl get events --output=json`, if it is a warning.
std::string latest_warning(const Value& events);

}  // namespace paceline::launch::kubernetes
