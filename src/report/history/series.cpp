#include "report/history/series.h"

#include <algorithm>
#include <map>

namespace paceline::report {

std::vector<Series> series_of(const std::vector<RunRecord>& runs, const std::string& metric,
                              double threshold) {
  std::vector<Series> all;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const RunRecord& run : runs) {
    for (const CaseRecord& each : run.cases) {
      const auto found = std::ranges::find(each.metrics, metric, &MetricRecord::name);
      if (found == each.metrics.end()) continue;
      const auto [place, is_new] = places.emplace(std::pair(run.name, each.name), all.size());
      if (is_new) all.push_back({run.name, each.name, metric});
      Series& series = all[place->second];
      series.unit = found->unit;
      series.better = found->better;
      series.points.push_back({&run, each.passed, found->median});
    }
  }
  const auto can_step = [](const Series& series) { return series.points.size() >= stats::kFewestForAStep; };
  const auto tested = static_cast<double>(std::ranges::count_if(all, can_step));
  for (Series& series : all) {
    if (!can_step(series)) continue;
    std::vector<double> values;
    values.reserve(series.points.size());
    for (const Series::Point& point : series.points) values.push_back(point.median.value);
    series.steps = stats::find_change_points(values, threshold, stats::kAlpha / tested);
  }
  return all;
}

}  // namespace paceline::report
