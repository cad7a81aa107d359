#include "stats/rates.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace paceline::stats {
namespace {

// Sums of probabilities that equal the level exactly, such as 1/20, must not miss it by rounding.
constexpr double kRoundingSlack = 1 + 1e-9;

/// The chance of exactly `count.events` events, when each trial has the chance `rate`.
double binomial_chance(Count count, double rate) {
  const auto [events, trials] = count;
  if (rate >= 1) return events == trials ? 1 : 0;
  return std::exp(log_choose(trials, events) + events * std::log(rate) +
                  (trials - events) * std::log1p(-rate));
}

double power_to_show_cure(int trials, double rate, double alpha) {
  double missed = 0;
  for (int failures = 0; failures <= trials; ++failures) {
    if (p_fewer({0, trials}, {failures, trials}) <= alpha * kRoundingSlack) break;
    missed += binomial_chance({failures, trials}, rate);
  }
  return 1 - missed;
}

}  // namespace

double log_choose(int n, int k) { return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1); }

Interval rate_interval(Count count, double alpha) {
  const auto [events, trials] = count;
  return {events == 0 ? 0 : beta_quantile(events, trials - events + 1, alpha / 2),
          events == trials ? 1 : beta_quantile(events + 1, trials - events, 1 - alpha / 2)};
}

double p_fewer(Count a, Count b) {
  const int events = a.events + b.events;
  const double all = log_choose(a.trials + b.trials, events);
  double p = 0;
  for (int in_a = std::max(0, events - b.trials); in_a <= a.events; ++in_a) {
    p += std::exp(log_choose(a.trials, in_a) + log_choose(b.trials, events - in_a) - all);
  }
  return std::min(p, 1.0);
}

std::vector<bool> holm_rejections(const std::vector<double>& p_values, double alpha) {
  std::vector<std::size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return p_values[i]; });
  std::vector<bool> rejected(p_values.size());
  std::size_t left = order.size();
  for (const std::size_t i : order) {
    if (p_values[i] * static_cast<double>(left--) > alpha * kRoundingSlack) break;
    rejected[i] = true;
  }
  return rejected;
}

std::optional<int> trials_to_show_cure(double baseline_rate, double alpha) {
  constexpr double kPower = 0.8;
  constexpr int kMost = 100'000;
  if (baseline_rate <= 0) return std::nullopt;
  for (int trials = 1; trials <= kMost; trials += 1 + trials / 100) {
    if (power_to_show_cure(trials, baseline_rate, alpha) >= kPower) return trials;
  }
  return std::nullopt;
}

double binomial_tail(Count count, double rate) {
  if (count.events <= 0 || rate >= 1) return 1;
  if (rate <= 0) return 0;
  double tail = 0;
  for (int events = count.events; events <= count.trials; ++events) {
    const double term = binomial_chance({events, count.trials}, rate);
    tail += term;
    if (events > rate * count.trials && term <= 1e-12 * tail) break;
  }
  return std::min(tail, 1.0);
}

}  // namespace paceline::stats
