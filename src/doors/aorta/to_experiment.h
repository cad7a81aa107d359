#pragma once

#include "doors/aorta/recipe.h"

namespace paceline::aorta {

inline constexpr const char* kProbeEnvFile = "probe.env";

/// One case for each cell, in the same order. `command` is a probe's. Adds to the recipe's warnings.
Experiment to_experiment(Recipe& recipe, const Registry& registry, const std::vector<std::string>& command);

/// All that a cell sets, in aorta's order of precedence.
Variables cell_variables(const Cell& cell);

}  // namespace paceline::aorta
