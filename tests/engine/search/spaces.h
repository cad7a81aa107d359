#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/simulation.h"

// Made-up training jobs whose true speed is known at every point.
namespace paceline::testing {

struct Landscape {
  /// The keys `sweep` and `where`.
  std::string sweep;
  /// From a point's parameters. Nothing where it runs out of memory.
  std::function<std::optional<double>(const Value& params)> speed;
};

/// A cost model of a transformer on 64 GPUs, whose best point lies at the edge of what fits in memory.
Landscape parallel_layout();
/// Mostly unordered settings, of which some fit only with certain others.
Landscape collective_tuning();
/// A narrow diagonal ridge, and a broad hill that is 8% lower.
Landscape ridge_and_hill();
/// Peaks, interactions and a memory limit, all drawn from the seed.
Landscape drawn_landscape(std::uint64_t seed);
/// Eight settings of eight values each, which are too many points to list. The best lies in a slanted valley
/// at the edge of what fits, and its speed is `kVastBest`. Elsewhere lies a broad hill of `hill_height` times
/// that.
Landscape vast_landscape(std::uint64_t seed, double hill_height);
inline constexpr double kVastBest = 500;

/// Reads an experiment that maximizes `speed`, with the given further keys.
Experiment search_of(const std::string& keys);
/// Measures with so much noise, relative to the speed.
World world_of(const Landscape& landscape, double noise = 0.01);

struct SearchScore {
  std::size_t points = 0;
  double failing_share = 0;
  std::size_t trials = 0;
  std::size_t failed_trials = 0;
  /// How far the named point's true speed is below the best.
  double shortfall = 1;
};

/// With a tenth of the points as the budget.
SearchScore score_search(const Landscape& landscape, const std::string& method, std::uint64_t seed,
                         int parallel = 1);

/// Returns how far the true speed of the point that a search names is below `best`.
double shortfall_of(const engine::Result& result, const Landscape& landscape, double best);

struct PointVerdicts {
  /// The shares of searches with any such wrong verdict, and with any interval that misses the true ratio.
  double false_slower = 0;
  double false_same = 0;
  double missed = 0;
  /// Among the points that are truly worse than the one named best, the share that were called slower.
  double found_slower = 0;
};

/// Searches among points of one speed, of which the first is `lead` faster. `keys` choose the method.
PointVerdicts score_verdicts(int points, const std::string& keys, double noise, double lead, int seeds);

}  // namespace paceline::testing
