#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "stats/interval.h"

// Comparing measurements, one value a trial.
namespace paceline::stats {

struct Moments {
  double mean = 0;
  /// Unbiased; 0 for one value.
  double variance = 0;
};
Moments moments(const std::vector<double>& values);

struct Estimate {
  double value = 0;
  /// Nothing when the values are too few to tell.
  std::optional<Interval> interval;
};

/// From six values on, the interval is two of them and assumes no distribution. Below that it is
/// Student's. `values` must not be empty.
Estimate median_estimate(std::vector<double> values);

/// How many times larger `values` are than `reference`, by Welch's method on logarithms. When some value is
/// not positive, the ratio is 1 + the difference in units of the reference's size, so that above 1 still
/// means larger. Nothing when a side is empty.
std::optional<Estimate> ratio_estimate(const std::vector<double>& values,
                                       const std::vector<double>& reference, double alpha = kAlpha);

/// The same from (value, reference) pairs of one round each, valid whenever one stops.
std::optional<Estimate> anytime_ratio_estimate(const std::vector<std::pair<double, double>>& pairs,
                                               double alpha);

}  // namespace paceline::stats
