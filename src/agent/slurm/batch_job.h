#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// This header runs a user's batch script in the job that its own #SBATCH lines have asked for.
//
// Node 0's agent is the job's batch step, so the script is its child and has that step's variables,
// processors and GPUs. The other nodes' agents are one step that overlaps with whatever the script starts.
namespace paceline::agent {

/// Secrets reach a batch job under their usual names with this before them, since sbatch passes on SLURM_
/// variables whatever its --export says.
inline constexpr std::string_view kAlwaysExported = "SLURM_";

/// The job's script keeps the files that Slurm has opened for its output and errors under these numbers.
inline constexpr int kSlurmOutput = 3;
inline constexpr int kSlurmErrors = 4;

/// Runs as the batch step, and returns the script's exit status. `srun` starts `join_batch_job` on each
/// other node, once it has been given the nodes, and the first node's name as a last word.
int lead_batch_job(const fs::path& folder, const std::string& job_id, std::vector<std::string> srun);

void join_batch_job(const fs::path& folder, const std::string& job_id, const std::string& first_node);

}  // namespace paceline::agent
