#pragma once

#include "base/value.h"

namespace paceline::race {

/// The settings with every value under `unless_env` as a string. JSON would turn `1.10` or `on` into another
/// spelling, which no longer equals the variable's.
Value with_variables_as_text(const Value& settings);

}  // namespace paceline::race
