#pragma once

#include <optional>
#include <string>

#include "agent/node/hardware.h"
#include "doors/madengine/repository/manifest.h"
#include "experiment/settings/launcher_settings.h"
#include "experiment/targets/target.h"

// These types say what is asked of one model, and where and in what shape it will run.
namespace paceline::madengine {

/// RunFlags holds the flags of `run` that apply to each model.
struct RunFlags {
  /// The time limit is in seconds, and 0 is none.
  std::optional<int> timeout;
  bool keep_model_dir = false;
  bool skip_model_run = false;
  bool disable_skip_gpu_arch = false;
  std::string data_config = "data.json";
  std::optional<std::string> tools_config;
  std::string mirror;
  fs::path output = "perf.csv";
  /// This registry serves a manifest that names none.
  std::string registry;
  bool keep_alive = false;
  bool is_live = false;
  /// The same command builds the images, and does not read them from a manifest.
  bool builds_first = false;
};

/// A Site is the machine from which a model is run.
struct Site {
  agent::Gpus gpus;
  /// Whether the repository's folder is ours alone to work in.
  bool is_alone = true;
  /// Whether Slurm and the data's servers may be asked. If not, every server is taken to answer.
  bool may_ask = false;
};

/// A Request holds all that decides one model's job. The repository is the current folder.
struct Request {
  const Build& build;
  const Value& context;
  const Value& credentials;
  const RunFlags& flags;
  const Site& site;
  Warn warn = ignore_warning;
};

/// A ModelError says that one model cannot run here, though the others may.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr const char* kWorkspace = "/myworkspace";

/// A Deployment says where a model runs, and on how many nodes and GPUs.
struct Deployment {
  enum class Kind { kLocal, kSlurm, kKubernetes };

  Kind kind = Kind::kLocal;
  Target target;
  /// The `slurm` or `k8s` block, and the `distributed` one, with the card's own beneath the context's.
  Value settings = Value::map();
  Value distributed = Value::map();

  int nodes = 1;
  /// These counts are for each node. Without one, the job uses what the node has.
  std::optional<int> gpus;
  std::optional<int> processes;
  /// For a local run that takes only some of the GPUs.
  std::vector<int> chosen_gpus;

  /// The launcher's name has its usual spelling, and is empty for none.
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
Deployment read_deployment(const Request& request);

inline constexpr const char* kDataVolume = "/data";
/// The secret under which a Kubernetes target finds the password of the `dockerhub` credential.
inline constexpr const char* kDockerHubPassword = "MAD_DOCKERHUB_PASSWORD";

/// Translates madengine's `slurm` block into an experiment's `target:`. Throws InputError.
Target slurm_target(const Value& slurm, std::optional<int> gpus, const Warn& warn);

/// Names a model's Job as madengine does, with lower-case letters, digits, dots and dashes.
std::string kubernetes_name(const std::string& model);

}  // namespace paceline::madengine
