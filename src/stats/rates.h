#pragma once

#include <optional>
#include <vector>

// This header has intervals, distributions, and tests of failure rates from a number of trials fixed
// beforehand.
namespace paceline::stats {

/// One minus the confidence of every interval shown, and the chance of any false verdict of one kind.
inline constexpr double kAlpha = 0.05;

/// An Interval is the range in which a true value is thought to lie.
struct Interval {
  double low = 0;
  double high = 0;
};

/// A Count says in how many of some trials an event happened.
struct Count {
  int events = 0;
  int trials = 0;

  double rate() const { return trials == 0 ? 0 : static_cast<double>(events) / trials; }
};

double log_choose(int n, int k);

/// The Clopper-Pearson interval of a rate, which never covers less than it says.
Interval rate_interval(Count count, double alpha = kAlpha);

/// Fisher's exact test, one-sided: the chance that `a` has so few events if its rate is that of `b`.
double p_fewer(Count a, Count b);

/// Holm's procedure: which hypotheses to reject, with at most `alpha` chance of any false rejection.
std::vector<bool> holm_rejections(const std::vector<double>& p_values, double alpha = kAlpha);

/// Trials a side at which a complete cure of a fault with this rate is shown at level `alpha` four times in
/// five. Nothing when that takes over 100,000.
std::optional<int> trials_to_show_cure(double baseline_rate, double alpha);

double student_t_quantile(double degrees_of_freedom, double probability);
/// The chance of a value above `t`.
double student_t_tail(double degrees_of_freedom, double t);
double beta_quantile(double a, double b, double probability);

/// The chance of at least `count.events` events in independent trials that each have the chance `rate`. Where
/// the trials' chances differ and `rate` is their mean, it is an upper bound for counts that exceed the
/// expected one by one or more (Hoeffding, 1956).
double binomial_tail(Count count, double rate);

}  // namespace paceline::stats
