#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/analysis/matching.h"

namespace paceline::trace {

/// StragglerSearch is a straggler, or the reason why none could have been seen.
struct StragglerSearch {
  std::optional<Finding> straggler;
  /// Sentences on what slows the job and is no rank's fault, such as checkpoints.
  std::vector<std::string> notes;
  /// A sentence on why there may be a straggler among the recorded ranks that this trace could not have
  /// shown. It is empty when one was found, or would have been.
  std::string why_unmeasured;
};

/// Finds the ranks whose own work keeps their peers waiting, again and again and beyond chance and noise.
/// Needs aligned clocks.
StragglerSearch find_stragglers(const EventTable& table, const Matching& matching);

}  // namespace paceline::trace
