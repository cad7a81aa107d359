#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/plan.h"

// Works out what a scenario asks of Slurm.
namespace paceline::cloudai {

/// A Request is what one Slurm job asks for. It gives both the #SBATCH lines and the experiment's target.
struct Request {
  std::string name;
  int nodes = 1;
  std::vector<std::string> hosts;
  std::vector<std::string> exclude;
  std::optional<int> time_limit;
  /// The most tasks that any step of the job starts on a node.
  int tasks_per_node = 1;
};

Request request_of(const TestRun& run);
/// Gives the one request of --single-sbatch. Throws InputError when the listed nodes are too few for a case.
Request request_of(const ScenarioPlan& plan);

/// SiteOptions are the system's extra_sbatch_args, less those that Paceline must set itself.
struct SiteOptions {
  std::vector<std::string> passed;
  std::vector<std::string> dropped;
  std::vector<std::string> hosts;
  std::vector<std::string> exclude;
  /// The system's ntasks_per_node is the default of this count.
  std::optional<int> tasks_per_node;
  std::optional<int> cpus_per_task;
  /// The reservation is the one that extra_srun_args names.
  std::string reservation;
};
SiteOptions site_options(const System& system);

/// Gives --gpus-per-node=G and --gres=gpu:G, where Slurm counts GPUs.
std::vector<std::string> gpu_options(const System& system);

std::string sbatch_lines(const System& system, const Request& request, const fs::path& output,
                         const fs::path& errors);
/// Gives the settings of `target: {slurm: ...}`.
Value slurm_settings(const System& system, const Request& request);

}  // namespace paceline::cloudai
