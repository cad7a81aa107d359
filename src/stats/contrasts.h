#pragma once

#include <optional>
#include <vector>

#include "stats/rates.h"

// Many before-and-after comparisons under one bound on false alarms.
//
// Dividing the bound evenly would leave little for each of a real run's dozens of metrics. But an alarm also
// needs an estimate beyond a threshold, and most metrics vary too little for chance to give one. Under no
// change, Student's t is independent of the spread of both sides taken together. So that spread tells, at
// no cost, the most that each contrast can add to the chance of an alarm, and the level is the highest at
// which these add up to the bound. It is Tarone's refinement of Bonferroni's method, carried over to means.
namespace paceline::stats {

/// A Contrast holds one metric before and after a change, with one value a trial. Neither side may be empty.
struct Contrast {
  std::vector<double> before;
  std::vector<double> after;
  /// Its share of the bound, relative to the others'.
  double weight = 1;
  /// False for one that is only described, and so takes no share.
  bool can_alarm = true;
  /// How far all of one side's values may be off together, in their own unit. It widens the interval.
  double drift = 0;
};

/// A RateContrast holds the counts of failures before and after a change.
struct RateContrast {
  Count before;
  Count after;
};

/// A Difference is the judgement of one Contrast.
struct Difference {
  /// Geometric means, or plain ones when some value is not positive.
  double before = 0;
  double after = 0;
  /// Above 1 when `after` is larger, even for negative values. Nothing when only `before` is 0.
  std::optional<double> ratio;
  std::optional<Interval> interval;
  /// Of the interval; 95% or more. Nothing with one value a side.
  std::optional<double> confidence;
  /// 1 or -1 when the interval excludes no change and the estimate passes the threshold, and otherwise 0.
  int shift = 0;
};

/// Differences holds the judgements of all contrasts, in the order given.
struct Differences {
  std::vector<Difference> means;
  /// 1 for a rate shown to have risen, -1 for one shown to have fallen, and otherwise 0.
  std::vector<int> rates;
};

/// Whichever direction is the bad one for each, the chance of any false shift in it is under `kAlpha`.
/// `threshold` is a fraction.
Differences judge_contrasts(const std::vector<Contrast>& means, const std::vector<RateContrast>& rates,
                            double threshold);

}  // namespace paceline::stats
