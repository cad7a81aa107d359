#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "engine/result.h"
#include "stats/random.h"

// Runs the real planner of a bisection against a made-up history, with no process started.
namespace paceline::testing {

/// A Spot says which trial a history is asked for.
struct Spot {
  std::size_t index = 0;
  std::size_t first_bad = 0;
  /// Counts all trials so far.
  std::size_t tick = 0;

  bool is_bad() const { return index >= first_bad; }
};
using History = std::function<Outcome(const Spot& spot, stats::Random& random)>;
using Noise = std::function<double(const Spot& spot, stats::Random& random)>;

History failing_at(double good_rate, double bad_rate);
/// A trial takes 1 s, or `factor` times that when it is bad, times the exponential of the noise.
History slower_by(double factor, const Noise& noise);
Noise normal_noise(double deviation);
/// Student's distribution with two degrees of freedom, whose variance is infinite.
Noise heavy_noise(double scale);
/// Normal noise on a level that climbs by `slope` in each trial.
Noise drifting_noise(double deviation, double slope);

/// The cases are named c0, c1 and so on. With `is_timed`, the goal is the wall time.
Experiment row_of_cases(std::size_t count, bool is_timed = false, int parallel = 1);

engine::RunState simulate_bisection(Experiment experiment, std::uint64_t seed, std::size_t first_bad,
                                    const History& history);

/// A BisectScore sums up many bisections.
struct BisectScore {
  /// Shares of the runs. A range counts as wrong when it misses the change, or there is none.
  double exact = 0;
  double false_name = 0;
  double right_range = 0;
  double wrong_range = 0;
  double no_difference = 0;
  /// Means.
  double trials = 0;
  double rounds = 0;
  double cases_tried = 0;
};

/// Each run draws its first bad case. Without `has_change`, every name and range is false.
BisectScore score_bisection(const Experiment& experiment, const History& history, bool has_change, int runs);

/// Scores the rule of `git bisect run`, which believes one trial of the middle case. A timed trial is bad
/// when it takes over `limit` seconds.
BisectScore score_plain_bisection(std::size_t count, const History& history, bool has_change, int runs,
                                  std::optional<double> limit);

}  // namespace paceline::testing
