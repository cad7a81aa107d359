#include "stats/ratios.h"

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "stats/sequential.h"
#include "stats/summary.h"

namespace paceline::stats {
namespace {

bool are_positive(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return value > 0; });
}

/// Maps measurements to a scale on which a ratio is a difference, and back.
class Scale {
 public:
  Scale(const std::vector<double>& values, const std::vector<double>& reference) {
    if (are_positive(values) && are_positive(reference)) return;
    unit_ = std::abs(moments(reference).mean);
    if (unit_ == 0) unit_ = 1;
  }

  std::vector<double> apply(std::vector<double> values) const {
    for (double& value : values) value = unit_ == 0 ? std::log(value) : value / unit_;
    return values;
  }

  Estimate ratio(double difference, const std::optional<Interval>& interval) const {
    const auto back = [&](double value) { return unit_ == 0 ? std::exp(value) : 1 + value; };
    if (!interval) return {back(difference), std::nullopt};
    return {back(difference), Interval{back(interval->low), back(interval->high)}};
  }

 private:
  /// 0 stands for logarithms.
  double unit_ = 0;
};

}  // namespace

Moments moments(const std::vector<double>& values) {
  Moments result;
  double squares = 0;
  for (const double value : values) {
    const double step = value - result.mean;
    result.mean += step / ++result.count;
    squares += step * (value - result.mean);
  }
  if (result.count > 1) result.variance = squares / (result.count - 1);
  return result;
}

Estimate median_estimate(std::vector<double> values) {
  std::ranges::sort(values);
  const int n = static_cast<int>(values.size());
  const double middle = median(values);
  if (n == 1) return {middle, std::nullopt};

  int outside = 0;
  for (double tail = 0;; ++outside) {
    tail += std::exp(log_choose(n, outside) - n * std::log(2));
    if (tail > kAlpha / 2) break;
  }
  if (outside > 0) return {middle, Interval{values[outside - 1], values[n - outside]}};

  const Moments sample = moments(values);
  const double radius = student_t_quantile(n - 1, 1 - kAlpha / 2) * std::sqrt(sample.variance / n);
  const double low = std::min(middle, sample.mean - radius);
  return {middle,
          Interval{values.front() >= 0 ? std::max(low, 0.0) : low, std::max(middle, sample.mean + radius)}};
}

std::optional<Estimate> ratio_estimate(const std::vector<double>& values,
                                       const std::vector<double>& reference, double alpha) {
  if (values.empty() || reference.empty()) return std::nullopt;
  const Scale scale(values, reference);
  const Moments a = moments(scale.apply(values));
  const Moments b = moments(scale.apply(reference));
  const double difference = a.mean - b.mean;
  if (values.size() < 2 || reference.size() < 2) return scale.ratio(difference, std::nullopt);

  const double variance = a.variance / a.count + b.variance / b.count;
  // Rounded values tie by chance. At worst there are two of them, and each trial is a coin's toss.
  if (variance == 0 && std::exp2(1 - a.count - b.count) > alpha) return scale.ratio(difference, std::nullopt);
  double radius = 0;
  if (variance > 0) {
    const double share = a.variance / a.count / variance;
    const double freedom = 1 / (share * share / (a.count - 1) + (1 - share) * (1 - share) / (b.count - 1));
    radius = student_t_quantile(freedom, 1 - alpha / 2) * std::sqrt(variance);
  }
  return scale.ratio(difference, Interval{difference - radius, difference + radius});
}

std::optional<Estimate> anytime_ratio_estimate(const std::vector<std::pair<double, double>>& pairs,
                                               double alpha) {
  if (pairs.empty()) return std::nullopt;
  const std::vector<double> values = mapped(pairs, &std::pair<double, double>::first);
  std::vector<double> reference = mapped(pairs, &std::pair<double, double>::second);
  const Scale scale(values, reference);
  std::vector<double> differences = scale.apply(values);
  reference = scale.apply(reference);
  for (std::size_t i = 0; i < differences.size(); ++i) differences[i] -= reference[i];
  return scale.ratio(moments(differences).mean, anytime_mean_interval(differences, alpha));
}

double rounding_deviation(const std::vector<double>& values) {
  constexpr int kMostPlaces = 18;
  for (int places = 0; places <= kMostPlaces; ++places) {
    const double scale = std::pow(10, places);
    const auto is_whole = [&](double value) {
      return std::abs(value * scale - std::round(value * scale)) <= 1e-12 * std::abs(value * scale);
    };
    if (std::ranges::all_of(values, is_whole)) return 1 / (scale * std::sqrt(12));
  }
  return 0;
}

SlowTrials find_slow_trials(const std::vector<double>& scores, double sign) {
  constexpr double kLeastFactor = 1.2;
  // This is five standard deviations of normal noise.
  constexpr double kMedianDistances = 7.4;
  if (scores.empty() || !are_positive(scores)) return {};
  const auto log_costs = mapped(scores, [&](double score) { return -sign * std::log(score); });
  // The greater of two middle values may be a slow trial itself.
  const double typical = median(log_costs, Middle::kLower);
  const auto distances = mapped(log_costs, [&](double cost) { return std::abs(cost - typical); });
  const double limit =
      typical + std::max(std::log(kLeastFactor), kMedianDistances * median(distances, Middle::kLower));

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
