#pragma once

#include <vector>

#include "inspect/sampler.h"

// This header finds a job's ranks among a node's processes.
namespace paceline::inspect {

/// FoundRanks is one job's part of this node. `NodeLook` explains the fields that it shares.
struct FoundRanks {
  /// Each rank's own process, past launchers and wrapper scripts, and then the rank's helpers.
  std::vector<Subject> subjects;
  int world_size = 0;
  bool ranks_are_guessed = false;
  std::vector<int> absent_ranks;
};

/// Finds the ranks at and below these processes, by the variables that launchers set.
FoundRanks find_ranks(const std::vector<int>& roots);

}  // namespace paceline::inspect
