#include "trace/analysis/clock_fit.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "stats/summary.h"

namespace paceline::trace {
namespace {

/// NTP gives up on a clock beyond 500 ppm, so a steeper line is an artefact.
constexpr double kSteepestDrift = 1e-3;
constexpr std::size_t kLeastComparisonsForDrift = 8;
constexpr std::size_t kLeastComparisonsForOffset = 3;
/// Offsets are kept within this, so that no sum of a time and two offsets can overflow.
constexpr Nanoseconds kLargestOffset = kLatestTime / 2 - kLatestTime / 64;

Nanoseconds bounded(Nanoseconds offset) { return std::clamp(offset, -kLargestOffset, kLargestOffset); }

Nanoseconds scaled(Nanoseconds time, double factor) {
  return static_cast<Nanoseconds>(static_cast<double>(time) * factor);
}

/// The middle of the densest half of the densest half, and so on.
Nanoseconds mode(std::vector<Nanoseconds> values) {
  std::ranges::sort(values);
  std::span<const Nanoseconds> rest = values;
  while (rest.size() > std::max<std::size_t>(3, values.size() / 8)) {
    const std::size_t half = rest.size() / 2 + 1;
    std::size_t best = 0;
    for (std::size_t first = 1; first + half <= rest.size(); ++first) {
      if (rest[first + half - 1] - rest[first] < rest[best + half - 1] - rest[best]) best = first;
    }
    rest = rest.subspan(best, half);
  }
  return rest[rest.size() / 2];
}

/// The median slope between comparisons that lie half the run apart.
double slope_of(const std::vector<ClockComparison>& comparisons) {
  if (comparisons.size() < kLeastComparisonsForDrift) return 0;
  const std::size_t half = comparisons.size() / 2;
  std::vector<double> slopes;
  for (std::size_t at = 0; at < half; ++at) {
    const ClockComparison& early = comparisons[at];
    const ClockComparison& late = comparisons[at + half];
    if (late.time == early.time) continue;
    slopes.push_back(static_cast<double>(late.ahead - early.ahead) /
                     static_cast<double>(late.time - early.time));
  }
  const double slope = slopes.empty() ? 0 : stats::median(std::move(slopes), stats::Middle::kUpper);
  return std::abs(slope) <= kSteepestDrift ? slope : 0;
}

Nanoseconds scatter_about(const ClockLine& line, const std::vector<ClockComparison>& comparisons) {
  std::vector<Nanoseconds> distances;
  distances.reserve(comparisons.size());
  for (const ClockComparison& each : comparisons) {
    distances.push_back(std::abs(each.ahead - line.ahead_at(each.time)));
  }
  return stats::median(std::move(distances), stats::Middle::kUpper);
}

struct Candidate {
  ClockLine line;
  Nanoseconds scatter = 0;
  /// With no offset, some rank would have ended a collective before another began it.
  bool proven = false;
};

Candidate fit_offset(const std::vector<ClockComparison>& comparisons, double drift) {
  ClockLine line{.origin = comparisons[comparisons.size() / 2].time, .drift = drift};
  std::vector<Nanoseconds> offsets;
  Nanoseconds least = -kLargestOffset;
  Nanoseconds most = kLargestOffset;
  for (const ClockComparison& each : comparisons) {
    const Nanoseconds drifted = line.ahead_at(each.time);
    offsets.push_back(each.ahead - drifted);
    least = std::max(least, each.least - drifted);
    most = std::min(most, each.most - drifted);
  }
  line.offset = bounded(mode(std::move(offsets)));
  // Bounds that contradict each other come from misnumbered collectives or a clock that was stepped.
  const bool consistent = least <= most;
  if (consistent) line.offset = std::clamp(line.offset, least, most);
  return {line, scatter_about(line, comparisons), consistent && (least > 0 || most < 0)};
}

}  // namespace

Nanoseconds ClockLine::ahead_at(Nanoseconds base_time) const {
  return offset + scaled(base_time - origin, drift);
}

Nanoseconds ClockLine::corrected(Nanoseconds time) const {
  if (time == kNoTime) return kNoTime;
  const Nanoseconds roughly = std::clamp<Nanoseconds>(time - offset, 0, kLatestTime);
  return std::clamp<Nanoseconds>(roughly - scaled(roughly - origin, drift / (1 + drift)), 0, kLatestTime);
}

ClockLine ClockLine::reversed() const {
  return {std::clamp<Nanoseconds>(origin + offset, 0, kLatestTime), -offset, -drift / (1 + drift)};
}

ClockLine ClockLine::then(const ClockLine& next) const {
  if (next.is_zero()) return *this;
  const Nanoseconds base_time = corrected(next.origin);
  const double combined = std::clamp(drift + next.drift + drift * next.drift, -0.01, 0.01);
  return {base_time, bounded(ahead_at(base_time) + next.offset), combined};
}

ClockFit fit_clock(std::vector<ClockComparison> comparisons, Nanoseconds least_offset) {
  std::ranges::sort(comparisons, {}, &ClockComparison::time);
  for (ClockComparison& each : comparisons) each.ahead = bounded(each.ahead);
  const Nanoseconds duration = comparisons.back().time - comparisons.front().time;

  Candidate best = fit_offset(comparisons, 0);
  if (const double drift = slope_of(comparisons); drift != 0) {
    const Candidate drifting = fit_offset(comparisons, drift);
    if (scaled(duration, std::abs(drift)) / 4 > drifting.scatter && drifting.scatter < best.scatter / 2) {
      best = drifting;
    }
  }

  const Nanoseconds largest = std::abs(best.line.offset) + scaled(duration, std::abs(best.line.drift)) / 2;
  const bool clear = comparisons.size() >= kLeastComparisonsForOffset && largest > least_offset &&
                     largest / 3 > best.scatter;
  const auto count = static_cast<double>(comparisons.size());
  // A few comparisons can agree by chance.
  const double error = static_cast<double>(best.scatter) / std::sqrt(count) + 1e5 / (count * count);
  if (clear || best.proven) return {best.line, best.scatter, error};
  return {{}, scatter_about({}, comparisons), error + static_cast<double>(largest)};
}

}  // namespace paceline::trace
