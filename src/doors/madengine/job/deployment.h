#pragma once

#include <optional>
#include <string>

#include "doors/madengine/job/request.h"
#include "experiment/settings/launcher_settings.h"
#include "experiment/targets/target.h"

namespace paceline::madengine {

inline constexpr const char* kWorkspace = "/myworkspace";

/// Where a model runs, and in what shape.
struct Deployment {
  enum class Kind { kLocal, kSlurm, kKubernetes };

  Kind kind = Kind::kLocal;
  Target target;
  /// The `slurm` or `k8s` block, and the `distributed` one, with the card's own beneath the context's.
  Value settings = Value::map();
  Value distributed = Value::map();
  /// Variables that come with this kind of job.
  Value presets = Value::map();

  int nodes = 1;
  /// For each node. Nothing leaves it to what the node has.
  std::optional<int> gpus;
  std::optional<int> processes;
  /// For a local run that takes only some of the GPUs.
  std::vector<int> chosen_gpus;

  /// In its usual spelling; empty for none.
  std::string launcher_name;
  LauncherSettings launcher;

  bool is_local() const { return kind == Kind::kLocal; }
  /// The card's script runs outside any container, and starts its own.
  bool runs_on_host() const { return launcher_name == "slurm_multi"; }
  /// The nodes serve apart from each other, so each reports its own figure.
  bool has_replicas() const { return launcher_name == "vllm" || launcher_name == "sglang"; }
};

std::string launcher_of(const Value& card, const Value& context);
Deployment::Kind deployment_kind(const Value& card, const Value& context);

/// Throws InputError for bad or unsupported settings, and ModelError when this machine has too few GPUs.
Deployment read_deployment(const Request& request, Warnings& warnings);

}  // namespace paceline::madengine
