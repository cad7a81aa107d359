#include "stats/slow_trials.h"

#include <algorithm>
#include <cmath>

namespace paceline::stats {
namespace {

/// Of two middle values this takes the lesser, since the greater may be a slow trial itself.
double low_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

bool are_positive(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return value > 0; });
}

}  // namespace

SlowTrials find_slow_trials(const std::vector<double>& scores, double sign) {
  constexpr double kLeastFactor = 1.2;
  // This is five standard deviations of normal noise.
  constexpr double kMedianDistances = 7.4;
  if (scores.empty() || !are_positive(scores)) return {};
  std::vector<double> log_costs = scores;
  for (double& each : log_costs) each = -sign * std::log(each);
  const double typical = low_median(log_costs);
  std::vector<double> distances = log_costs;
  for (double& each : distances) each = std::abs(each - typical);
  const double limit = typical + std::max(std::log(kLeastFactor), kMedianDistances * low_median(distances));

  const double greatest = std::ranges::max(log_costs);
  SlowTrials slow{.worst = std::exp(greatest - typical)};
  double sum = 0;
  for (const double each : log_costs) {
    slow.count += each > limit ? 1 : 0;
    sum += std::exp(each - greatest);
  }
  const double log_mean = greatest + std::log(sum / static_cast<double>(scores.size()));
  slow.mean_score = std::exp(-sign * log_mean);
  if (slow.count > 0) slow.drag = std::exp(log_mean - moments(log_costs).mean);
  return slow;
}

Estimate weigh_slow_trials(Estimate ratio, const std::vector<double>& values,
                           const std::vector<double>& reference, double sign) {
  if (!are_positive(values) || !are_positive(reference)) return ratio;
  double up = find_slow_trials(values, sign).drag;
  double down = find_slow_trials(reference, sign).drag;
  if (sign > 0) std::swap(up, down);
  ratio.value *= up / down;
  if (ratio.interval) ratio.interval = Interval{ratio.interval->low / down, ratio.interval->high * up};
  return ratio;
}

}  // namespace paceline::stats
