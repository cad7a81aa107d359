#pragma once

#include <cstddef>
#include <vector>

#include "stats/rates.h"

namespace paceline::stats {

inline constexpr std::size_t kFewestForAStep = 4;

/// A ChangePoint is a place where a series moved to a new level.
struct ChangePoint {
  /// The first value at the new level.
  std::size_t index = 0;
  /// Medians, as far as the neighbouring change points.
  double before = 0;
  double after = 0;
};

/// Where a series moved to a new level by more than the fraction `threshold` and stayed there, in order.
///
/// Each gap between values is tested by Student's t, with 2, 4, 8 and so on values on either side, and
/// `alpha` is divided among all those tests. The clearest step splits the series, and the search goes on in
/// each part. A level lasts three values, or two at either end. Lone spikes are set aside first, and a
/// stretch that a straight line fits better is a drift and no step.
std::vector<ChangePoint> find_change_points(const std::vector<double>& values, double threshold,
                                            double alpha = kAlpha);

}  // namespace paceline::stats
