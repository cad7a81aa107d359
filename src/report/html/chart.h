#pragma once

#include <string>
#include <vector>

#include "base/value.h"

namespace paceline::report::html {

/// As many as have colours that can be told apart.
inline constexpr std::size_t kMostLines = 8;

struct Point {
  double x = 0;
  /// Not finite for a value that was printed as NaN.
  double y = 0;
  bool warmup = false;
  bool stall = false;
  /// Shown on pointing at it.
  std::string label;
};

struct Line {
  enum class Style { kLine, kDots, kRings, kStairs, kCrosses };

  std::string name;
  std::vector<Point> points;
  Style style = Style::kLine;
};

struct Chart {
  enum class Axis { kCount, kBytes, kNames };
  enum class Range { kFitted, kFromZero, kLogarithmic };

  std::string title;
  std::string x_label;
  std::string y_label;
  Axis axis = Axis::kCount;
  Range range = Range::kFitted;
  /// With kNames, what each x from 0 stands for.
  std::vector<std::string> names;
  /// Shares its row with other such charts.
  bool small = false;
  std::vector<Line> lines;
};

/// Null without a point. Of too many lines it keeps the longest, and says so.
Value to_value(Chart chart);

/// "step_time_ms (ms)" would say the unit twice, so this gives the unit, or else the name.
std::string axis_label(const std::string& metric, const std::string& unit);

}  // namespace paceline::report::html
