#pragma once

#include <string>
#include <vector>

#include "experiment/experiment.h"
#include "launch/backend.h"

// These functions write every command and script that goes to Slurm. Options are arguments and not #SBATCH
// lines, so that they need no second kind of quoting and beat the user's SBATCH_ variables. A user's batch
// script keeps its own lines.
namespace paceline::launch::slurm {

inline constexpr const char* kOutputFile = "slurm.out";

std::string job_name(const std::string& job_id);
std::string allocation_name(const RunPlace& run);
/// The script is also the allocation's lease: the allocation ends when nobody has touched it for five
/// minutes.
fs::path allocation_script_path(const RunPlace& run);

/// How many nodes of `nodelist` are not excluded; -1 when there is no list.
std::ptrdiff_t listed_nodes(const SlurmTarget& target);
/// The most nodes that one trial of the experiment may need.
int most_nodes(const SlurmTarget& shared, const Experiment& experiment);

/// The experiment's target, with its number of trials at once. A fleet's `nodelist` is its available nodes.
SlurmTarget shared_settings(const Experiment& experiment);
/// The job's own settings if it has any, with `shared`'s `parallel` and `one_allocation`. A placed job's
/// `nodelist` is its hosts.
SlurmTarget settings_for(const Job& job, const SlurmTarget& shared);

/// The `count` least used nodes of `nodelist`; `busy` has a name for each use by our other jobs. Older
/// versions of Slurm take a list to mean all of its nodes, so the choice cannot be left to it.
std::vector<std::string> choose_nodes(const SlurmTarget& target, int count,
                                      const std::vector<std::string>& busy);

std::vector<std::string> job_command(const SlurmTarget& target, const Job& job, const fs::path& folder,
                                     const std::vector<std::string>& busy = {});
std::vector<std::string> allocation_command(const SlurmTarget& target, int trial_nodes, const RunPlace& run);

/// The script for sbatch or, given an allocation's id, for bash on this machine. A step of an allocation
/// asks for `gpus` on each node, unless that is 0.
std::string job_script(const SlurmTarget& target, const Job& job, const fs::path& folder,
                       const fs::path& payload, const std::string& allocation = "", int gpus = 0);
std::string allocation_script(const RunPlace& run);

/// The file that holds `job_script`. A batch script's job keeps its own name, and is known by this file's.
fs::path script_path(const Job& job, const fs::path& folder);
/// The call of sbatch, with the job's secrets.
SpawnRequest job_request(const SlurmTarget& target, const Job& job, const fs::path& folder,
                         const std::vector<std::string>& busy);
/// Whether the trials must be jobs of their own, even inside an allocation.
bool has_batch_script(const Experiment& experiment);

}  // namespace paceline::launch::slurm
