#pragma once

#include <vector>

#include "stats/ratios.h"

// A median, or a mean of logarithms, describes the typical trial. Users also pay for the rare slow one.
namespace paceline::stats {

/// The trials that cost over 20% more than the typical one, and far more than its noise explains. A trial's
/// cost is its score when less is better, and the inverse of its score when more is.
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
