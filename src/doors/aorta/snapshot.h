#pragma once

#include "doors/aorta/recipe.h"

namespace paceline::aorta {

/// A node agent's snapshot in aorta's schema. What only PyTorch can tell is null, and `partial` says so.
Value snapshot_value(const Value& node);
Value local_snapshot();

/// The descriptor of a cell's environment.
Value environment_value(const Cell& cell);

}  // namespace paceline::aorta
