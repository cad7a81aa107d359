#pragma once

#include <optional>

#include "experiment/goal.h"

namespace paceline {

/// The Bisect design looks for the first bad one among cases that are listed from good to bad.
struct Bisect {
  /// With a goal, bad means slower. Without one it means failing more often.
  std::optional<Goal> goal;
  /// The most trials of the whole run.
  int max_trials = 400;
};

}  // namespace paceline
