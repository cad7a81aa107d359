#pragma once

#include <memory>
#include <optional>

#include "experiment/experiment.h"
#include "launch/backend.h"

// When torchrun or srun has started Paceline once for each rank, rank 0 runs the engine and each rank
// becomes an agent that starts a fresh process for each trial.
namespace paceline::launch {

/// An OuterLaunch is this process's place among those that the launcher started.
struct OuterLaunch {
  int rank = 0;
  int ranks = 0;
  int nodes = 1;
};

/// Returns nothing unless a launcher started several ranks. Rank variables alone count only with
/// `trust_variables`, since a cluster may set them in a pod that runs one Paceline.
std::optional<OuterLaunch> find_outer_launch(bool trust_variables);

/// Gives every case the launcher's shape.
void adopt_shape(const OuterLaunch& launch, Experiment& experiment);

/// The backend of rank 0. It waits until the other ranks have joined.
std::unique_ptr<Backend> lead_outer_ranks();

/// Runs rank 0's trials on another rank until rank 0 has finished, and returns an exit status.
int follow_rank_zero();

}  // namespace paceline::launch
