#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/backend.h"

// What Kubernetes' words mean for a trial.
namespace paceline::launch::kubernetes {

struct Pod {
  enum class Stage { kWaiting, kWantsKit, kRunning, kLeaving, kEnded };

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

struct Objects {
  /// Empty when there is no Job, or it is being deleted.
  std::string job_uid;
  bool suspended = false;
  /// Why the Job has failed, if it has.
  std::string failure;
  std::vector<Pod> pods;
};

/// From `kubectl get jobs,pods --output=json`, by the id of Paceline's job.
std::map<std::string, Objects> read_objects(const Value& list);

/// From `kubectl get events --output=json`: the newest one's message, if it is a warning.
std::string latest_warning(const Value& events);

}  // namespace paceline::launch::kubernetes
