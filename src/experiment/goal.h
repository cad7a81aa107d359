#pragma once

#include <string>

#include "base/field.h"
#include "experiment/settings/metric.h"

namespace paceline {

/// A Goal names the metric by which cases are compared, in place of how often they fail.
struct Goal {
  std::string metric;
  Direction direction = Direction::kLowerIsBetter;
  /// A case within this fraction of the baseline is the same.
  double tolerance = 0.02;
};

/// Reads a metric's name, or {maximize: METRIC} or {minimize: METRIC} with a `tolerance`.
Goal read_goal(const Field& field);
Value to_value(const Goal& goal);

/// Reads a fraction between 0 and 1, such as 0.05 or 5%.
double read_fraction(const Field& field);

}  // namespace paceline
