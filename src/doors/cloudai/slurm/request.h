#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/plan.h"

namespace paceline::cloudai {

/// What one Slurm job asks for. It is written twice: as #SBATCH lines, and as the experiment's target.
struct Request {
  std::string name;
  int nodes = 1;
  std::vector<std::string> hosts;
  std::vector<std::string> exclude;
  std::optional<int> time_limit;
  /// The most that any of its steps starts on a node.
  int tasks_per_node = 1;
};

Request request_of(const TestRun& run);
/// For --single-sbatch. Throws InputError when the cases' node lists are too small for one of them.
Request request_of(const Plan& plan);

/// The system's extra_sbatch_args, less those that Paceline must set itself.
struct SiteOptions {
  std::vector<std::string> passed;
  std::vector<std::string> dropped;
  std::vector<std::string> hosts;
  std::vector<std::string> exclude;
  /// Also from the system's own key.
  std::optional<int> tasks_per_node;
  std::optional<int> cpus_per_task;
  /// From extra_srun_args.
  std::string reservation;
};
SiteOptions site_options(const System& system);

/// --gpus-per-node=G and --gres=gpu:G, where Slurm counts GPUs.
std::vector<std::string> gpu_options(const System& system);

std::string sbatch_lines(const System& system, const Request& request, const fs::path& output,
                         const fs::path& errors);
/// The settings of `target: {slurm: ...}`.
Value slurm_settings(const System& system, const Request& request);

}  // namespace paceline::cloudai
