#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/analysis/matching.h"
#include "trace/analysis/stacks/places.h"

// This header compares a slow rank's profile with its peers'.
namespace paceline::trace {

/// ExtraTime is the function in which a rank spends the most time beyond what its peers do.
struct ExtraTime {
  inspect::StackId stack = 0;
  /// The excess, as a share of the rank's time.
  double share = 0;
  std::string text;
};

/// The peers are the ranks that are not among `slow`, which is ascending. Nothing when no excess is beyond
/// chance.
std::optional<ExtraTime> extra_time_of(int rank, const std::vector<int>& slow, const Looks& looks,
                                       const Sites& sites);

/// Gloo's record has when each rank arrives and not when it leaves, so it cannot tell a slow rank from one
/// that another has kept waiting. The profiles can. This finds a rank that both show.
std::optional<Finding> find_profiled_straggler(const EventTable& table, const Matching& matching,
                                               const Sites& sites);

}  // namespace paceline::trace
