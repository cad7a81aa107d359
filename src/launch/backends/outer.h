#pragma once

#include <memory>
#include <optional>

#include "experiment/experiment.h"
#include "launch/backend.h"

// When torchrun or srun has started Paceline once for each rank, rank 0 runs the engine and each rank
// becomes an agent that starts a fresh process for each trial.
namespace paceline::launch {

struct OuterLaunch {
  int rank = 0;
  int ranks = 0;
  int nodes = 1;
};

/// Nothing unless a launcher started several ranks. Rank variables alone count only with `trust_variables`,
/// since a cluster may set them in a pod that runs one Paceline.
std::optional<OuterLaunch> find_outer_launch(bool trust_variables);

/// Gives every case the launcher's shape.
void adopt_shape(const OuterLaunch& launch, Experiment& experiment);

/// For rank 0. Waits until the others have joined.
std::unique_ptr<Backend> lead_outer_ranks();

/// For the other ranks: runs rank 0's trials until it has finished, and returns an exit status.
int follow_rank_zero();

}  // namespace paceline::launch
