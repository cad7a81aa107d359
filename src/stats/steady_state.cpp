#include "stats/steady_state.h"

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "stats/summary.h"

namespace paceline::stats {
namespace {

using Times = std::span<const double>;

double quantile_of(Times times, double fraction) { return quantile({times.begin(), times.end()}, fraction); }

/// The median, but the lesser of just two values, since in so short a run the greater may be warm-up itself.
double typical_of(Times times) {
  return median({times.begin(), times.end()}, times.size() == 2 ? Middle::kLower : Middle::kMean);
}

/// The standard deviation as a share of the median, from the median distance so that stalls do not count.
double relative_noise(Times times) {
  constexpr double kDeviationsPerMedianDistance = 1.4826;
  const double middle = typical_of(times);
  const auto distances = mapped(times, [&](double time) { return std::abs(time - middle); });
  return kDeviationsPerMedianDistance * typical_of(distances) / middle;
}

/// Where the mean changes most. Values are clipped so that one stall cannot decide.
std::size_t change_point(Times times, std::size_t margin) {
  const double ceiling =
      quantile_of(times, 1 - static_cast<double>(margin - 1) / static_cast<double>(times.size()));
  const auto level = [&](std::size_t i) { return std::log(std::min(times[i], ceiling)); };
  double total = 0;
  for (std::size_t i = 0; i < times.size(); ++i) total += level(i);

  std::size_t best = margin;
  double best_score = 0;
  double head = 0;
  for (std::size_t split = 1; split + margin <= times.size(); ++split) {
    head += level(split - 1);
    const auto before = static_cast<double>(split);
    const auto after = static_cast<double>(times.size() - split);
    const double score = ((total - head) / after - head / before) * std::sqrt(before * after);
    if (split >= margin && score > best_score) {
      best = split;
      best_score = score;
    }
  }
  return best;
}

}  // namespace

std::size_t warmup_length(Times times) {
  constexpr std::size_t kEarlySteps = 21;
  constexpr double kLeastExcess = 0.05;
  if (times.size() < 2) return 0;
  const Times settled = times.subspan(times.size() / 2);
  // A run that slows down later must still be judged against its early pace.
  const double pace =
      std::min(typical_of(settled), typical_of(times.first(std::min(times.size(), kEarlySteps))));
  const double limit = pace * (1 + std::max(kLeastExcess, 3 * relative_noise(settled)));

  std::size_t length = 0;
  while (length + 1 < times.size()) {
    // One quick step between slow ones, as when a second graph is compiled, does not end the warm-up.
    const bool lull = length > 0 && length + 2 < times.size() / 2 && times[length + 1] > 2 * limit;
    if (times[length] <= limit && !lull) break;
    ++length;
  }
  return length;
}

std::vector<Stall> find_stalls(Times times) {
  constexpr double kFactor = 2;
  constexpr std::size_t kReach = 10;
  std::vector<Stall> stalls;
  if (times.size() < 3) return stalls;
  const auto [least, most] = std::ranges::minmax(times);
  if (most <= kFactor * least) return stalls;

  const double suspect = kFactor * quantile_of(times, 0.25);
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (times[i] <= suspect) continue;
    const std::size_t first = i - std::min(i, kReach);
    const Times around = times.subspan(first, std::min(times.size(), i + kReach + 1) - first);
    // Counting is much cheaper than a median, and most suspects fail here.
    const auto quick = std::ranges::count_if(around, [&](double time) { return kFactor * time < times[i]; });
    if (static_cast<std::size_t>(quick) * 3 >= around.size() * 2)
      stalls.push_back({i, quantile_of(around, 0.5)});
  }
  return stalls;
}

std::optional<Slowdown> find_slowdown(Times times) {
  constexpr std::size_t kLeastSteps = 5;
  constexpr double kLeastRatio = 1.1;
  if (times.size() < 2 * kLeastSteps) return std::nullopt;
  const std::size_t split = change_point(times, kLeastSteps);
  const Times head = times.first(split);
  const Times tail = times.subspan(split);
  const Slowdown slowdown{split, quantile_of(head, 0.5), quantile_of(tail, 0.5)};

  // The split is the best of many, so the bar is well above that of a single test.
  constexpr double kStandardErrors = 7;
  const double noise = std::max(relative_noise(head), relative_noise(tail));
  const double error =
      noise * std::sqrt(1 / static_cast<double>(head.size()) + 1 / static_cast<double>(tail.size()));
  const double ratio = slowdown.after / slowdown.before;
  const bool clear = ratio >= kLeastRatio && std::log(ratio) > kStandardErrors * error &&
                     quantile_of(tail, 0.25) > quantile_of(head, 0.75);
  const bool lasts = quantile_of(times.last(kLeastSteps), 0.5) > (slowdown.before + slowdown.after) / 2;
  return clear && lasts ? std::optional(slowdown) : std::nullopt;
}

}  // namespace paceline::stats
