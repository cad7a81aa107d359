#pragma once

#include "agent/run_job.h"

// Under a launcher such as torchrun, each rank begins as `paceline-agent rank`. That gives the rank its own
// variables, tools and output files, and notes how it ended, so that a trial leaves the same record as when
// the agent starts the ranks. The agents and these processes meet in the trial's folder, below launcher/.
namespace paceline::agent {

/// Leaves what the ranks on this node will read. Throws RunError.
void prepare_for_launched_ranks(const Job& job, const Placement& placement, int ranks_per_node);

/// The request for the launcher's own process. `variables` are the node's. Throws RunError.
SpawnRequest launcher_request(const Job& job, int node, const Environment& variables);

/// Runs as `paceline-agent rank`. Returns the rank's exit status, or dies of the rank's signal.
int run_launched_rank(const fs::path& folder);

/// Whether a rank on any node that shares the folder was misplaced, or lacked its program.
bool a_rank_could_not_start(const fs::path& folder);

/// Adds this node's ranks to its record, and says there why any did not start.
void record_launched_ranks(const Job& job, const fs::path& folder, int ranks_per_node, NodeRecord& record);

}  // namespace paceline::agent
