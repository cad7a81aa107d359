#pragma once

#include <string>

#include "base/process.h"
#include "job/job.h"

// A launcher may start a rank on another node, or with other GPUs, than the trial has for it. So each agent
// describes its node in the launcher's folder, and each rank compares itself with that before its program
// starts.
namespace paceline::agent {

/// A launcher that runs on each node finds that node's number in this variable, and so do its ranks.
inline constexpr const char* kLauncherNodeVariable = "PACELINE_LAUNCHER_NODE";

/// The folder, below the launcher's, for one node's description and the notes of its ranks.
fs::path node_folder(const fs::path& launcher_folder, int node);

/// Leaves the description of this node, whose agent has `variables`. Throws RunError.
void describe_node_for_ranks(const fs::path& launcher_folder, int node, int ranks_per_node,
                             const Environment& variables);

/// A PlacedRank is a rank that a launcher has started.
struct PlacedRank {
  int rank = 0;
  /// The node on which it runs or, when it has strayed, should run.
  int node = 0;
  /// Its variables, which give its true node and local rank in torchrun's terms and in Slurm's.
  Environment variables;
  /// How its host or its GPUs differ from the plan; empty when they do not.
  std::string fault;
};

/// Finds the place of this process, which has `variables` from the job's launcher. Throws RunError when they
/// give no rank.
PlacedRank place_rank(const Job& job, const fs::path& launcher_folder, Environment variables);

}  // namespace paceline::agent
