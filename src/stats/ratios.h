#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "stats/rates.h"

// This header estimates and compares measurements, with one value a trial.
namespace paceline::stats {

/// Moments are a sample's size, mean and variance.
struct Moments {
  double count = 0;
  double mean = 0;
  /// Unbiased; 0 for one value.
  double variance = 0;
};
Moments moments(const std::vector<double>& values);

/// An Estimate is a value with its confidence interval.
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

/// How many times larger the values are than their references, from one (value, reference) pair a round. The
/// interval is valid whenever one stops.
std::optional<Estimate> anytime_ratio_estimate(const std::vector<std::pair<double, double>>& pairs,
                                               double alpha);

/// The deviation of the error made by rounding to the last decimal place that any of `values` uses. Printed
/// numbers may all be equal, and are still known no better than this.
double rounding_deviation(const std::vector<double>& values);

/// SlowTrials describes the trials that cost over 20% more than the typical one, and far more than its noise
/// explains. A median hides them, but users pay for them. A trial's cost is its score when less is better,
/// and the inverse of its score when more is.
struct SlowTrials {
  int count = 0;
  /// The greatest cost as a multiple of the typical one.
  double worst = 1;
  /// The score that stands for the mean cost of all trials.
  double mean_score = 0;
  /// The mean cost as a multiple of the geometric mean, or 1 when no trial was slow.
  double drag = 1;
};

/// `sign` is 1 when a higher score is better, else -1. Scores that are not all positive have no slow trials.
SlowTrials find_slow_trials(const std::vector<double>& scores, double sign);

/// Turns a ratio of geometric means into one of mean costs, where either side has slow trials. The interval
/// only grows, so slow trials can withhold a verdict but never make a false one likelier.
Estimate weigh_slow_trials(Estimate ratio, const std::vector<double>& values,
                           const std::vector<double>& reference, double sign);

}  // namespace paceline::stats
