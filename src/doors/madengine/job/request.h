#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/node/hardware.h"
#include "doors/madengine/repository/manifest.h"

namespace paceline::madengine {

/// The flags of `run` that shape a job.
struct RunFlags {
  /// In seconds; 0 is none.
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

/// What must be asked of the world. Tests and dry runs answer for it.
struct Site {
  agent::Gpus gpus;
  /// Whether the repository's folder is ours alone to work in.
  bool is_alone = true;
  /// How many GPUs each node of a Slurm partition has; nothing when that is not known.
  std::function<std::optional<int>(const std::string& partition)> slurm_gpus = [](const std::string&) {
    return std::nullopt;
  };
  std::function<bool(const std::string& host, const std::string& port)> answers =
      [](const std::string&, const std::string&) { return true; };
};

/// All that decides one model's job. The repository is the current folder.
struct Request {
  const Build& build;
  const Value& context;
  const Value& credentials;
  const RunFlags& flags;
  const Site& site;
};

/// This model cannot run here, but the others may.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace paceline::madengine
