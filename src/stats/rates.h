#pragma once

#include <optional>
#include <vector>

#include "stats/interval.h"

// Failure rates from a number of trials that was fixed beforehand.
namespace paceline::stats {

struct Count {
  int events = 0;
  int trials = 0;

  double rate() const { return trials == 0 ? 0 : static_cast<double>(events) / trials; }
};

double log_choose(int n, int k);

/// Clopper and Pearson's, which never covers less than it says.
Interval rate_interval(Count count, double alpha = kAlpha);

/// Fisher's exact test, one-sided: the chance that `a` has so few events if its rate is that of `b`.
double p_fewer(Count a, Count b);

/// Holm's procedure: which hypotheses to reject, with at most `alpha` chance of any false rejection.
std::vector<bool> holm_rejections(const std::vector<double>& p_values, double alpha = kAlpha);

/// Trials a side at which a complete cure of a fault with this rate is shown at level `alpha` four times in
/// five. Nothing when that takes over 100,000.
std::optional<int> trials_to_show_cure(double baseline_rate, double alpha);

}  // namespace paceline::stats
