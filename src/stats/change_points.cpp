#include "stats/change_points.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>

#include "stats/ratios.h"
#include "stats/summary.h"

namespace paceline::stats {
namespace {

/// The rest of `alpha` is a margin for noise that is not normal, and for the spikes that were set aside.
constexpr double kShareOfAlpha = 0.2;

/// A Stretch is a range of indices, from `first` up to but not including `end`.
struct Stretch {
  std::size_t first = 0;
  std::size_t end = 0;

  double size() const { return static_cast<double>(end - first); }
};

double median_of(const std::vector<double>& values, Stretch stretch) {
  return median({values.data() + stretch.first, values.data() + stretch.end});
}

/// A spike would pass for noise and hide a step near it. A running median follows steps, and not spikes.
std::vector<std::size_t> without_spikes(const std::vector<double>& values, double least_deviation) {
  constexpr double kDeviations = 6;
  // The median distance between two normal values, in deviations.
  constexpr double kMedianGap = 0.954;
  std::vector<double> gaps;
  for (std::size_t i = 1; i < values.size(); ++i) gaps.push_back(std::abs(values[i] - values[i - 1]));
  const double limit = kDeviations * std::max(median(gaps) / kMedianGap, least_deviation);
  std::vector<std::size_t> kept;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t reach = std::min({std::size_t{2}, i, values.size() - 1 - i});
    if (std::abs(values[i] - median_of(values, {i - reach, i + reach + 1})) <= limit) kept.push_back(i);
  }
  return kept;
}

/// A StepFinder finds where a series without spikes moves to a new level.
class StepFinder {
 public:
  StepFinder(const std::vector<double>& values, double least_deviation, double alpha)
      : count_(values.size()),
        least_variance_(std::max(least_deviation * least_deviation, 1e-12)),
        tail_(alpha / 2 / static_cast<double>((count_ - 3) * std::bit_width(count_ - 3))) {
    for (std::size_t i = 0; i < count_; ++i) {
      const long double value = values[i] - values[0];
      const Sums last = sums_.back();
      sums_.push_back({last.values + value, last.squares + value * value, last.moments + value * i});
    }
  }

  std::vector<std::size_t> find() {
    std::vector<std::size_t> steps;
    for (std::vector<Stretch> left{{0, count_}}; !left.empty();) {
      const Stretch stretch = left.back();
      left.pop_back();
      const std::optional<std::size_t> step = clearest_step(stretch);
      if (!step) continue;
      steps.push_back(*step);
      left.push_back({stretch.first, *step});
      left.push_back({*step, stretch.end});
    }
    std::ranges::sort(steps);
    // In a long drift, some short window will look like a step by chance.
    for (std::size_t i = 0; i < steps.size();) {
      if (is_drift({i == 0 ? 0 : steps[i - 1], i + 1 == steps.size() ? count_ : steps[i + 1]}, steps[i])) {
        steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(i));
        i -= i > 0 ? 1 : 0;
      } else {
        ++i;
      }
    }
    return steps;
  }

 private:
  struct Sums {
    long double values = 0;
    long double squares = 0;
    /// Of each value times its index.
    long double moments = 0;
  };

  long double sum(Stretch part, long double Sums::* of) const {
    return sums_[part.end].*of - sums_[part.first].*of;
  }
  long double mean(Stretch part) const { return sum(part, &Sums::values) / part.size(); }
  double misfit_of_level(Stretch part) const {
    return static_cast<double>(sum(part, &Sums::squares) - mean(part) * sum(part, &Sums::values));
  }
  double misfit_of_step(Stretch window, std::size_t at) const {
    return misfit_of_level({window.first, at}) + misfit_of_level({at, window.end});
  }
  /// What one slope, shared by all the parts, takes off their misfit.
  double gain_of_slope(std::initializer_list<Stretch> parts) const {
    long double products = 0;
    double spread = 0;
    for (const Stretch part : parts) {
      const double middle = static_cast<double>(part.first + part.end - 1) / 2;
      products += sum(part, &Sums::moments) - middle * sum(part, &Sums::values);
      spread += (std::pow(part.size(), 3) - part.size()) / 12;
    }
    return static_cast<double>(products * products) / spread;
  }
  double misfit_of_line(Stretch window) const { return misfit_of_level(window) - gain_of_slope({window}); }

  double critical_value(std::size_t freedom) {
    const auto [known, is_new] = critical_values_.emplace(freedom, 0);
    if (is_new) known->second = -student_t_quantile(static_cast<double>(freedom), tail_);
    return known->second;
  }

  /// A line fits better than the step, and there is no clear jump in that line.
  bool is_drift(Stretch around, std::size_t at) {
    const double line = misfit_of_line(around);
    if (misfit_of_step(around, at) < line) return false;
    const double both = misfit_of_step(around, at) - gain_of_slope({{around.first, at}, {at, around.end}});
    const double variance = std::max(both / (around.size() - 3), least_variance_);
    return line - both < variance * std::pow(critical_value(around.end - around.first - 3), 2);
  }

  /// Student's t as a multiple of its critical value.
  double clarity(Stretch window, std::size_t at) {
    const Stretch before{window.first, at};
    const Stretch after{at, window.end};
    const double freedom = window.size() - 2;
    const double variance = std::max(misfit_of_step(window, at) / freedom, least_variance_);
    return static_cast<double>(std::abs(mean(after) - mean(before))) /
           std::sqrt(variance * (1 / before.size() + 1 / after.size())) /
           critical_value(window.end - window.first - 2);
  }

  /// The gap that fits best, which need not be one at which a level may begin.
  std::size_t best_gap(Stretch window) const {
    std::size_t best = window.first + 1;
    for (std::size_t at = best + 1; at < window.end; ++at) {
      if (misfit_of_step(window, at) < misfit_of_step(window, best)) best = at;
    }
    return best;
  }

  std::optional<std::size_t> clearest_step(Stretch stretch) {
    const std::size_t earliest = stretch.first + (stretch.first == 0 ? 2 : 3);
    const std::size_t shortest_last = stretch.end == count_ ? 2 : 3;
    std::optional<std::size_t> step;
    double clearest = 1;
    for (std::size_t at = earliest; at + shortest_last <= stretch.end; ++at) {
      for (std::size_t reach = 2;; reach *= 2) {
        const Stretch window{at - std::min(reach, at - stretch.first), std::min(at + reach, stretch.end)};
        const double found = clarity(window, at);
        if (found > clearest && misfit_of_step(window, at) < misfit_of_line(window) &&
            best_gap(window) == at) {
          clearest = found;
          step = at;
        }
        if (window.size() == stretch.size()) break;
      }
    }
    return step;
  }

  std::size_t count_;
  double least_variance_;
  double tail_;
  std::vector<Sums> sums_{{}};
  /// By degrees of freedom.
  std::map<std::size_t, double> critical_values_;
};

}  // namespace

std::vector<ChangePoint> find_change_points(const std::vector<double>& values, double threshold,
                                            double alpha) {
  if (values.size() < kFewestForAStep) return {};
  const auto [least, most] = std::ranges::minmax(values);
  if (least == most) return {};
  const double unit = least > 0 ? median(values) : most - least;
  std::vector<double> scaled = values;
  for (double& value : scaled) value = least > 0 ? std::log(value) : value / unit;
  const double least_deviation = rounding_deviation(values) / unit;

  const std::vector<std::size_t> kept = without_spikes(scaled, least_deviation);
  if (kept.size() < kFewestForAStep) return {};
  for (std::size_t i = 0; i < kept.size(); ++i) scaled[i] = scaled[kept[i]];
  scaled.resize(kept.size());
  const std::vector<std::size_t> steps = StepFinder(scaled, least_deviation, alpha * kShareOfAlpha).find();

  std::vector<ChangePoint> points;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const std::size_t at = kept[steps[i]];
    const double before = median_of(values, {i == 0 ? 0 : kept[steps[i - 1]], at});
    const double after = median_of(values, {at, i + 1 == steps.size() ? values.size() : kept[steps[i + 1]]});
    if (std::abs(after - before) > threshold * std::abs(before)) points.push_back({at, before, after});
  }
  return points;
}

}  // namespace paceline::stats
