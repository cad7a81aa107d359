#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/value.h"
#include "logs/log_reader.h"
#include "report/html/page.h"

// This header describes a page's charts, and makes them from the series in logs.
namespace paceline::report::html {

/// A chart has at most as many lines as there are colours that can be told apart.
inline constexpr std::size_t kMostLines = 8;

/// A Point is one value in a chart.
struct Point {
  double x = 0;
  /// Not finite for a value that was printed as NaN.
  double y = 0;
  bool warmup = false;
  bool stall = false;
  /// Shown on pointing at it.
  std::string label;
};

/// A Line is one named series in a chart.
struct Line {
  enum class Style { kLine, kDots, kRings, kStairs, kCrosses };

  std::string name;
  std::vector<Point> points;
  Style style = Style::kLine;
};

/// A Chart is a set of lines with their axes, which charts.js draws.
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

/// Labels an axis with the metric's unit, or with its name when it has none.
std::string axis_label(const std::string& metric, const std::string& unit);

/// A ThinnedLine keeps any number of points in bounded memory: an even sample, the last, and the worst
/// stalls.
class ThinnedLine {
 public:
  void add(const Point& point);
  std::vector<Point> points() const;
  std::int64_t count() const { return count_; }
  bool is_thinned() const { return stride_ > 1; }

 private:
  std::vector<Point> sample_;
  std::vector<Point> stalls_;
  Point last_;
  std::int64_t count_ = 0;
  std::int64_t stride_ = 1;
};

/// SeriesCharts collects the series in the logs of one or more jobs, and makes their charts.
class SeriesCharts {
 public:
  /// `settings` give the units.
  explicit SeriesCharts(LogSettings settings) : settings_(std::move(settings)) {}

  /// Reads one job, whose lines are called `name`. Throws what `read_logs` throws.
  logs::LogReport read(const std::string& name, const std::vector<logs::LogFile>& files,
                       const LogSettings& settings);
  /// For a workload that reports its steady step times itself.
  void add_step_times(const std::string& name, const std::vector<double>& times_ms);

  void add_sections(Page& page) const;

 private:
  enum class Against { kStep, kSize, kOrder };
  struct Series {
    std::string name;
    std::string metric;
    Against against = Against::kStep;
    ThinnedLine line;
  };

  Value chart_of(Against against, const std::string& metric, Chart chart) const;
  void add_steps(Page& page) const;
  void add_sizes(Page& page) const;
  void add_others(Page& page) const;

  LogSettings settings_;
  std::vector<Series> series_;
};

}  // namespace paceline::report::html
