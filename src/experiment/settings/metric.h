#pragma once

#include <string>
#include <string_view>

namespace paceline {

enum class Direction { kUnknown, kHigherIsBetter, kLowerIsBetter };

/// "unknown", "higher", "lower"
std::string_view name_of(Direction direction);

/// From a table of names (`*_per_second`, `*_ms`, `loss` and the like). A name outside it is unknown.
Direction direction_of(std::string_view metric);
/// "ms", "GB/s", "tokens/s/GPU". Empty for a pure number, and for a name outside the table.
std::string unit_of(std::string_view metric);

}  // namespace paceline
