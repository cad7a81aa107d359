#pragma once

#include <string>
#include <vector>

#include "report/history/record.h"
#include "stats/change_points.h"

// This header shows the history as text and JSON: a list of runs, or one metric over time.
namespace paceline::report {

/// A Series is one metric of one case of one experiment, over time. The run is the unit, since its trials
/// share a day's nodes and load.
struct Series {
  struct Point {
    const RunRecord* run = nullptr;
    int trials = 0;
    stats::Estimate median;
  };

  std::string name;
  std::string case_name;
  std::string metric;
  /// As the latest run had them.
  std::string unit;
  Direction better = Direction::kUnknown;
  std::vector<Point> points;
  std::vector<stats::ChangePoint> steps;
};

/// The series of `metric`, which point into `runs`. Those must be in order of time. The bound on false steps
/// holds over all the series together.
std::vector<Series> series_of(const std::vector<RunRecord>& runs, const std::string& metric,
                              double threshold);

std::string terminal_view(const std::vector<RunRecord>& runs);
/// What `history --json` prints.
Value to_value(const std::vector<RunRecord>& runs);

/// Lists the latest `most_rows` runs of each, and tells of every step.
std::string terminal_view(const std::vector<Series>& all, std::size_t most_rows);
/// What `history --metric NAME --json` prints.
Value to_value(const std::vector<Series>& all);

}  // namespace paceline::report
