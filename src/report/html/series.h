#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "logs/log_reader.h"
#include "report/html/chart.h"
#include "report/html/page.h"

namespace paceline::report::html {

/// Any number of points in bounded memory: an even sample, the last, and the worst stalls.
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

/// The series in the logs of one or more jobs, and their charts.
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
