#pragma once

#include <optional>
#include <string>
#include <vector>

// These functions find out what this machine and its Slurm cluster have. None needs Slurm to be installed,
// and each that takes `seconds` waits so long for an answer.
namespace paceline::launch {

/// A Capability is something that a machine has or lacks: one line of `paceline doctor`.
struct Capability {
  /// "paceline", "hardware", "containers", "targets", "launchers", "profilers" or "libraries".
  std::string group;
  std::string name;
  bool available = false;
  /// What was found, or what its absence means.
  std::string detail;
};

/// Looks at this machine, and contacts no cluster. Unless `offline`, it asks the container runtimes whether
/// they work, and their daemons may be elsewhere.
std::vector<Capability> survey_machine(bool offline);

/// The fewest GPUs on any node of these partitions that has some, or nothing when Slurm does not say. An
/// empty list stands for the default partition.
std::optional<int> slurm_gpus_per_node(const std::vector<std::string>& partitions);

/// Lines of PARTITION|STATE|USER|NODES, or nothing when `sinfo` does not answer.
std::optional<std::string> list_slurm_nodes(double seconds);
/// Lines of PARTITION|STATE|NODES|USER for the jobs that run or wait.
std::string list_slurm_jobs(double seconds);

/// False only when Slurm's configuration is known to have no GPUs among its generic resources.
bool slurm_counts_gpus(double seconds);
/// Whether Slurm puts tasks in control groups, by which it can hide the GPUs that a job did not ask for.
bool slurm_confines_tasks(double seconds);
/// True only when `srun` is there and lists Pyxis' options.
bool slurm_has_pyxis(double seconds);
/// True only when `srun` is there and refuses Pyxis' options.
bool slurm_lacks_pyxis(double seconds);

}  // namespace paceline::launch
