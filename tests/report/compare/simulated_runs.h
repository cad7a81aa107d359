#pragma once

#include <cstddef>

#include "stats/random.h"

namespace paceline::testing {

enum class Noise {
  kNormal,
  /// One value in twenty is slower by four to twelve deviations.
  kSpiky,
  /// Exponential: never much faster, and often much slower.
  kSkewed,
};

/// Two runs that differ, if at all, in the speed of the first case.
struct Scenario {
  int cases = 10;
  int trials_before = 5;
  int trials_after = 5;
  /// The deviation of a trial's speed, as a fraction.
  double noise = 0.01;
  /// That of the last case; those between lie between.
  double last_noise = noise;
  Noise shape = Noise::kNormal;
  /// Beside the step time: three rates that follow it, a wall time with a noisy start-up, a loss and memory.
  bool full_metrics = false;
  double failure_rate = 0;
  double slowdown = 0;
};

struct Alarms {
  /// The share of comparisons with any regression.
  double any = 0;
  /// The share with one in the first case's step time.
  double caught = 0;
  /// As `any`, for a rule that calls any mean that is 2% worse a regression.
  double by_threshold_alone = 0;
};

/// Through `report::compare`, from the trials' outcomes.
Alarms simulate_comparisons(const Scenario& scenario, int comparisons);

/// Runs with 1% noise, which rise by `step` in the middle, and by `drift` from each to the next.
struct Course {
  std::size_t runs = 30;
  Noise shape = Noise::kNormal;
  double step = 0;
  double drift = 0;
};

struct Steps {
  /// The share of series with any step.
  double any = 0;
  /// The share with just one, at the right run.
  double exact = 0;
};
Steps simulate_histories(const Course& course, int histories);

}  // namespace paceline::testing
