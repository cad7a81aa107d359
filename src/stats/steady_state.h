#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

// These functions find warm-up, stalls and slowdowns in the positive durations of consecutive steps.
namespace paceline::stats {

/// How many steps at the start are slower than the run's settled pace, by more than its noise and by more
/// than 5%. At least one step is always left.
std::size_t warmup_length(std::span<const double> times);

/// A Stall is one step that took far longer than its neighbours.
struct Stall {
  std::size_t index = 0;
  /// The median of the steps around it.
  double usual = 0;
};

/// The steps that took more than twice as long as those around them.
std::vector<Stall> find_stalls(std::span<const double> times);

/// A Slowdown is a lasting rise in the time of a step.
struct Slowdown {
  /// The first slow step.
  std::size_t index = 0;
  /// Medians.
  double before = 0;
  double after = 0;
};

/// A rise of 10% or more that stands clear of the noise and lasts to the end, for five steps at least.
std::optional<Slowdown> find_slowdown(std::span<const double> times);

}  // namespace paceline::stats
