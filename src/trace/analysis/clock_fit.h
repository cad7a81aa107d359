#pragma once

#include <vector>

#include "trace/nanoseconds.h"

namespace paceline::trace {

/// How far a clock is ahead of a base clock: by `offset` when the base shows `origin`, and more by `drift`
/// for each nanosecond after.
struct ClockLine {
  Nanoseconds origin = 0;
  Nanoseconds offset = 0;
  double drift = 0;

  bool is_zero() const { return offset == 0 && drift == 0; }
  Nanoseconds ahead_at(Nanoseconds base_time) const;
  /// The base's time when the clock showed `time`. kNoTime stays.
  Nanoseconds corrected(Nanoseconds time) const;
  ClockLine reversed() const;
  /// The line of a third clock, which `next` compares with this one.
  ClockLine then(const ClockLine& next) const;
};

/// What one synchronising collective says about two clocks.
struct ClockComparison {
  /// Its end on the base clock.
  Nanoseconds time = 0;
  /// The other clock's end, less `time`.
  Nanoseconds ahead = 0;
  /// Sure bounds on the offset, since no rank can end before every rank has begun.
  Nanoseconds least = 0;
  Nanoseconds most = 0;
};

struct ClockFit {
  /// Zero unless the comparisons show that the clocks differ.
  ClockLine line;
  /// The median distance of the comparisons from the line.
  Nanoseconds scatter = 0;
  /// Roughly the line's own error, in nanoseconds.
  double error = 0;
};

/// Takes at least one comparison, and shrugs off the many that a busy host delays. An offset below
/// `least_offset` is left alone unless the bounds prove it.
ClockFit fit_clock(std::vector<ClockComparison> comparisons, Nanoseconds least_offset);

}  // namespace paceline::trace
