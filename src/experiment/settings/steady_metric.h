#pragma once

#include <string>
#include <string_view>

// A metric that is printed at each step keeps its last value. The steady figure of its series is a second
// metric, whose name is made from the first.
namespace paceline {

inline constexpr std::string_view kSteadySuffix = "_steady";

inline std::string steady_name(std::string_view metric) { return std::string(metric).append(kSteadySuffix); }

/// The metric whose steady figure this is, or else the same metric.
inline std::string_view without_steady(std::string_view metric) {
  if (metric.ends_with(kSteadySuffix)) metric.remove_suffix(kSteadySuffix.size());
  return metric;
}

inline bool is_steady(std::string_view metric) { return metric.ends_with(kSteadySuffix); }

}  // namespace paceline
