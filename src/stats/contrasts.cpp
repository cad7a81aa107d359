#include "stats/contrasts.h"

#include <algorithm>
#include <cmath>

#include "stats/ratios.h"

namespace paceline::stats {
namespace {

/// The rest is a margin for noise that is not normal.
constexpr double kBound = 0.8 * kAlpha;
/// No interval is narrower than a plain 95% one.
constexpr double kWidestTail = kAlpha / 2;

/// A Scaled is a contrast on the scale where its change is a difference.
struct Scaled {
  bool logarithmic = false;
  Moments before;
  Moments after;
  double rounding_variance = 0;
  /// These two are in the values' own unit.
  double typical = 1;
  double drift = 0;

  double difference() const { return after.mean - before.mean; }
  double freedom() const { return before.count + after.count - 2; }
  /// The variance of the difference, for values of variance 1.
  double leverage() const { return 1 / before.count + 1 / after.count; }
  double squares_within() const {
    return (before.count - 1) * before.variance + (after.count - 1) * after.variance;
  }
};

Moments moments_of(std::vector<double> values, bool logarithmic) {
  for (double& value : values) value = logarithmic ? std::log(value) : value;
  return moments(values);
}

Scaled scaled(const Contrast& contrast) {
  std::vector<double> all = contrast.before;
  all.insert(all.end(), contrast.after.begin(), contrast.after.end());
  const bool logarithmic = std::ranges::min(all) > 0;
  const double unit = logarithmic ? std::exp(moments_of(all, true).mean) : 1;
  return {logarithmic,
          moments_of(contrast.before, logarithmic),
          moments_of(contrast.after, logarithmic),
          std::pow(rounding_deviation(all) / unit, 2),
          unit,
          contrast.drift};
}

/// The chance, under no change and given the spread of all its values, of an estimate large enough to alarm.
double chance_of_large_estimate(const Scaled& each, double threshold) {
  const double total = each.squares_within() + each.difference() * each.difference() / each.leverage();
  const double needed =
      each.logarithmic ? std::log1p(std::max(threshold, each.drift / each.typical)) : each.drift;
  const double left = total - needed * needed / each.leverage();
  if (each.freedom() == 0 || !std::isfinite(total) || left <= 0) return 0;
  return student_t_tail(each.freedom(), needed * std::sqrt(each.freedom() / each.leverage() / left));
}

/// The least p-value that so many events in all could give.
double least_p(const RateContrast& rates) {
  const int events = rates.before.events + rates.after.events;
  const int later = std::min(events, rates.after.trials);
  const int earlier = std::min(events, rates.before.trials);
  return std::min(p_fewer({events - later, rates.before.trials}, {later, rates.after.trials}),
                  p_fewer({events - earlier, rates.after.trials}, {earlier, rates.before.trials}));
}

double tail_at(double level, double weight) { return std::min(level * weight, kWidestTail); }

/// A Risk is what one contrast can add to the chance of an alarm.
struct Risk {
  double weight = 1;
  double most = 1;
  /// It adds nothing with a thinner tail than this.
  double least = 0;
};

double highest_level(const std::vector<Risk>& risks) {
  double low = 0;
  double high = 1;
  for (int step = 0; step < 50; ++step) {
    const double level = (low + high) / 2;
    double total = 0;
    for (const Risk& risk : risks) {
      const double tail = tail_at(level, risk.weight);
      if (tail >= risk.least) total += std::min(tail, risk.most);
    }
    (total <= kBound ? low : high) = level;
  }
  return low;
}

/// The wider of Student's and Welch's. The first is exact when nothing changed, where the second errs badly
/// with two trials against many; the second holds when only the noise changed.
double radius_of(const Scaled& each, double tail) {
  const double pooled = std::max(each.squares_within() / each.freedom(), each.rounding_variance);
  const double student = student_t_quantile(each.freedom(), 1 - tail) * std::sqrt(pooled * each.leverage());
  if (each.before.count < 2 || each.after.count < 2) return student;

  const double a = std::max(each.before.variance, each.rounding_variance) / each.before.count;
  const double b = std::max(each.after.variance, each.rounding_variance) / each.after.count;
  if (!std::isnormal(a + b)) return student;
  const double share = a / (a + b);
  const double freedom =
      1 / (share * share / (each.before.count - 1) + (1 - share) * (1 - share) / (each.after.count - 1));
  return std::max(student, student_t_quantile(freedom, 1 - tail) * std::sqrt(a + b));
}

Difference difference_of(const Scaled& each, double tail, double threshold) {
  // A ratio beyond e^700 would overflow, and be stored as unknown.
  constexpr double kLargestExponent = 700;
  const auto level = [&](double mean) { return each.logarithmic ? std::exp(mean) : mean; };
  const auto ratio = [&](double change) {
    return each.logarithmic ? std::exp(std::min(change, kLargestExponent))
                            : 1 + change / std::abs(each.before.mean);
  };
  const double change = each.difference();
  const bool has_ratio = each.logarithmic || each.before.mean != 0;
  Difference result{.before = level(each.before.mean), .after = level(each.after.mean)};
  if (has_ratio || change == 0) result.ratio = has_ratio ? ratio(change) : 1;
  if (each.freedom() == 0) return result;

  const double radius = radius_of(each, tail);
  result.confidence = 1 - 2 * tail;
  if (!has_ratio) {
    if (std::abs(change) > radius + each.drift) result.shift = change > 0 ? 1 : -1;
    return result;
  }
  const double drift = each.drift / std::abs(result.before);
  const double low = ratio(change - radius) - drift;
  result.interval = Interval{each.logarithmic ? std::max(low, 0.0) : low, ratio(change + radius) + drift};
  // An estimate that equals the threshold must not pass it by a rounding error.
  if (std::abs(*result.ratio - 1) > threshold + 1e-12)
    result.shift = result.interval->low > 1 ? 1 : result.interval->high < 1 ? -1 : 0;
  return result;
}

}  // namespace

Differences judge_contrasts(const std::vector<Contrast>& means, const std::vector<RateContrast>& rates,
                            double threshold) {
  std::vector<Scaled> all;
  std::vector<Risk> risks;
  for (const Contrast& contrast : means) {
    all.push_back(scaled(contrast));
    if (contrast.can_alarm)
      risks.push_back({.weight = contrast.weight, .most = chance_of_large_estimate(all.back(), threshold)});
  }
  for (const RateContrast& each : rates) risks.push_back({.least = least_p(each)});
  const double level = highest_level(risks);

  Differences differences;
  for (std::size_t i = 0; i < means.size(); ++i)
    differences.means.push_back(difference_of(all[i], tail_at(level, means[i].weight), threshold));
  const double tail = tail_at(level, 1);
  for (const auto& [before, after] : rates)
    differences.rates.push_back(p_fewer(before, after) <= tail ? 1 : p_fewer(after, before) <= tail ? -1 : 0);
  return differences;
}

}  // namespace paceline::stats
