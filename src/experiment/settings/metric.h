#pragma once

#include <string>
#include <string_view>

#include "base/field.h"

// Tells what a metric's name implies.
namespace paceline {

/// A Direction says whether more or less of a metric is better.
enum class Direction { kUnknown, kHigherIsBetter, kLowerIsBetter };
inline const EnumNames<Direction> kDirectionNames = {"unknown", "higher", "lower"};
inline std::string_view name_of(Direction direction) { return kDirectionNames[direction]; }

/// Looks a metric up in a table of endings, such as `_per_second`, `_ms` and `loss`.
Direction direction_of(std::string_view metric);
/// Gives a unit such as "ms" or "tokens/s/GPU" from the same table. A pure number or unknown name has none.
std::string unit_of(std::string_view metric);

/// A metric that is printed at each step keeps its last value. The steady figure of its series is a second
/// metric, whose name has this ending.
inline constexpr std::string_view kSteadySuffix = "_steady";

inline std::string steady_name(std::string_view metric) { return std::string(metric).append(kSteadySuffix); }

/// Turns a steady figure's name into its metric's, and leaves any other name alone.
inline std::string_view without_steady(std::string_view metric) {
  if (metric.ends_with(kSteadySuffix)) metric.remove_suffix(kSteadySuffix.size());
  return metric;
}

inline bool is_steady(std::string_view metric) { return metric.ends_with(kSteadySuffix); }

}  // namespace paceline
