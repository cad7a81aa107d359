#pragma once

#include <optional>

#include "trace/analysis/matching.h"
#include "trace/table.h"

namespace paceline::trace {

/// Alignment says how far apart the ranks' clocks were, and how well they agree now.
struct Alignment {
  /// The job has a clock for each host, and one for each rank whose host is unknown.
  int clocks = 0;
  /// The clocks that were off by more than the measurement's own error, and were corrected.
  int corrected = 0;
  /// The clocks that share no synchronising collective with the rest, and were left alone.
  int unlinked = 0;
  Nanoseconds largest_offset = 0;
  double largest_drift_ppm = 0;
  /// How far one collective's ends still lie apart on the worst pair of clocks, as a median.
  std::optional<Nanoseconds> remaining_error;
};

/// Moves every time in the table to one clock, fitting an offset and a drift to the ends of synchronising
/// collectives with blocking or device timing.
Alignment align_clocks(EventTable& table);
Alignment align_clocks(EventTable& table, const Matching& matching);

}  // namespace paceline::trace
