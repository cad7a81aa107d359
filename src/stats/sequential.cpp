#include "stats/sequential.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "stats/ratios.h"

namespace paceline::stats {
namespace {

constexpr double kLost = -std::numeric_limits<double>::infinity();

double times_log(int count, double probability) { return count == 0 ? 0 : count * std::log(probability); }

/// Against a fair coin, when the baseline's share of the rounds is `share`.
double log_likelihood_ratio(Discordant rounds, double share) {
  return times_log(rounds.baseline_only, 2 * share) + times_log(rounds.case_only, 2 * (1 - share));
}

double log_sum(double a, double b) {
  const double larger = std::max(a, b);
  return larger == kLost ? kLost : larger + std::log1p(std::exp(-std::abs(a - b)));
}

/// The bet is split between a uniform prior and the two ends, where a cure and a constant fault lie.
double log_evidence_against_rate(Count count, double rate) {
  const auto [events, trials] = count;
  double prior = std::log(0.25) - std::log(trials + 1) - log_choose(trials, events);
  if (events == 0) prior = log_sum(prior, std::log(0.5));
  if (events == trials) prior = log_sum(prior, std::log(0.25));
  return prior - times_log(events, rate) - times_log(trials - events, 1 - rate);
}

}  // namespace

double log_evidence_of_cure(Discordant rounds) {
  constexpr double kHeldBack = 0.025;
  return log_sum(std::log(1 - kHeldBack) + log_likelihood_ratio(rounds, 1),
                 std::log(kHeldBack) + log_evidence_of_fewer(rounds));
}

double log_evidence_of_fewer(Discordant rounds) {
  constexpr std::array kShares = {0.65, 0.8, 0.9, 1.0};
  double sum = kLost;
  for (const double share : kShares) sum = log_sum(sum, log_likelihood_ratio(rounds, share));
  return sum - std::log(kShares.size());
}

double log_evidence_of_futility(Discordant rounds) { return -log_likelihood_ratio(rounds, 6.0 / 7); }

Interval anytime_rate_interval(Count count, double alpha) {
  const auto edge = [&](double outside) {
    double inside = count.rate();
    for (int step = 0; step < 50; ++step) {
      const double middle = (inside + outside) / 2;
      (log_evidence_against_rate(count, middle) < -std::log(alpha) ? inside : outside) = middle;
    }
    return outside;
  };
  return {edge(0), edge(1)};
}

std::optional<Interval> anytime_mean_interval(const std::vector<double>& values, double alpha) {
  // The mixture expects effects of about two deviations: what a handful of trials can hope to show.
  constexpr double kPrecision = 0.25;
  if (values.size() < 2) return std::nullopt;
  const auto n = static_cast<double>(values.size());
  const Moments sample = moments(values);
  const double q = std::pow(alpha * alpha * kPrecision / (n + kPrecision), 1 / n);
  const double room = q * (n + kPrecision) - kPrecision;
  if (room <= 0) return std::nullopt;
  const double radius = std::sqrt(sample.variance * (n - 1) / n * (n + kPrecision) * (1 - q) / room);
  return Interval{sample.mean - radius, sample.mean + radius};
}

}  // namespace paceline::stats
