#include "report/html/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "experiment/outcome.h"
#include "report/html/page.h"
#include "stats/steady_state.h"

namespace paceline::report::html {
namespace {

Value line_value(const Line& line) {
  constexpr std::array kStyles = {"line", "dots", "rings", "stairs", "crosses"};
  Value x = Value::list();
  Value y = Value::list();
  Value labels = Value::list();
  std::vector<std::size_t> warmup;
  std::vector<std::size_t> stalls;
  for (std::size_t at = 0; const Point& point : line.points) {
    x.push(std::llround(point.x));
    y.push(std::isfinite(point.y) ? Value(rounded(point.y)) : Value());
    if (!line.points.front().label.empty()) labels.push(point.label);
    if (point.warmup) warmup.push_back(at);
    if (point.stall) stalls.push_back(at);
    ++at;
  }
  Value value = Value::map({{"name", line.name},
                            {"style", kStyles[static_cast<std::size_t>(line.style)]},
                            {"warmup", warmup},
                            {"stalls", stalls}});
  value.set("x", std::move(x)).set("y", std::move(y)).set("labels", std::move(labels));
  return value;
}

constexpr std::size_t kMostPoints = 2000;
constexpr std::size_t kMostStalls = 100;
constexpr std::size_t kMostSeriesOfJob = 200;
constexpr std::size_t kMostSeries = 600;

/// A KnownChart is a metric that gets a chart, with the chart's title.
struct KnownChart {
  std::string_view metric;
  const char* title;
};
/// The first two that a log has are drawn, besides its loss.
constexpr KnownChart kPaceCharts[] = {{kStepTimeMetric, "Step time"},
                                      {"tflops_per_gpu", "Compute for each GPU"},
                                      {"tokens_per_s_per_gpu", "Throughput for each GPU"},
                                      {"tokens_per_s", "Throughput"},
                                      {"samples_per_s", "Throughput"}};
constexpr KnownChart kBandwidthCharts[] = {{"busbw_gbps", "Bus bandwidth"}, {"bandwidth_mbps", "Bandwidth"}};
constexpr KnownChart kLatencyCharts[] = {{"time_us", "Time of one operation"}, {"latency_us", "Latency"}};

bool is_drawn(const logs::Sample& sample) {
  const auto among = [&](const auto& charts) {
    return std::ranges::count(charts, sample.metric, &KnownChart::metric) > 0;
  };
  if (sample.size_bytes) return *sample.size_bytes > 0 && (among(kBandwidthCharts) || among(kLatencyCharts));
  if (sample.step) return among(kPaceCharts) || sample.metric == "loss";
  // Each rank prints its peak memory once, which makes no series.
  return !sample.part && !sample.metric.starts_with("peak_");
}

std::string part_name(const logs::LogReport& report, std::int64_t part, bool is_table) {
  const Value kind = is_table ? "table" : "run";
  const auto first = std::ranges::find(report.parts, kind, [](const Value& each) { return each["kind"]; });
  std::string numbered = fmt::format("{} {}", kind.text(), part);
  if (part < 1 || part > report.parts.end() - first) return numbered;
  const Value& name = first[part - 1]["name"];
  if (name.is_null()) return numbered;
  const auto namesakes =
      std::ranges::count(report.parts, name, [](const Value& each) { return each["name"]; });
  return namesakes > 1 ? fmt::format("{} ({})", name.text(), numbered) : name.text();
}

}  // namespace

Value to_value(Chart chart) {
  constexpr std::array kAxes = {"count", "bytes", "names"};
  constexpr std::array kRanges = {"fitted", "zero", "log"};
  std::erase_if(chart.lines, [](const Line& line) { return line.points.empty(); });
  if (chart.lines.empty()) return {};
  if (chart.lines.size() > kMostLines) {
    chart.title += fmt::format(" (the longest {} of {})", kMostLines, chart.lines.size());
    std::ranges::stable_sort(chart.lines, std::greater{},
                             [](const Line& line) { return line.points.size(); });
    chart.lines.resize(kMostLines);
  }
  Value block = Value::map({{"type", "chart"},
                            {"title", chart.title},
                            {"xLabel", chart.x_label},
                            {"yLabel", chart.y_label},
                            {"axis", kAxes[static_cast<std::size_t>(chart.axis)]},
                            {"range", kRanges[static_cast<std::size_t>(chart.range)]},
                            {"names", chart.names},
                            {"small", chart.small}});
  block.set("lines", mapped(chart.lines, line_value));
  return block;
}

std::string axis_label(const std::string& metric, const std::string& unit) {
  return unit.empty() ? metric : unit;
}

void ThinnedLine::add(const Point& point) {
  if (count_ % stride_ == 0 && sample_.size() == kMostPoints) {
    for (std::size_t at = 1; at < kMostPoints / 2; ++at) sample_[at] = sample_[2 * at];
    sample_.resize(kMostPoints / 2);
    stride_ *= 2;
  }
  if (count_++ % stride_ == 0) sample_.push_back(point);
  // The end of the warm-up, and the first NaN, are worth as much as a stall.
  const bool turns = (last_.warmup && !point.warmup) || (std::isfinite(last_.y) && !std::isfinite(point.y));
  if (turns && stalls_.size() < kMostStalls)
    stalls_.insert(stalls_.end(), {last_.warmup ? last_ : point, point});
  last_ = point;
  if (!point.stall) return;
  if (stalls_.size() < kMostStalls) {
    stalls_.push_back(point);
    return;
  }
  // A stall is high in a time and low in a rate.
  const auto severity = [&](const Point& each) {
    return each.stall ? std::abs(each.y - sample_[sample_.size() / 2].y) : HUGE_VAL;
  };
  Point& mildest = *std::ranges::min_element(stalls_, {}, severity);
  if (severity(point) > severity(mildest)) mildest = point;
}

std::vector<Point> ThinnedLine::points() const {
  std::vector<Point> all = sample_;
  if (is_thinned()) {
    extend(all, stalls_);
    all.push_back(last_);
  }
  std::ranges::stable_sort(all, {}, &Point::x);
  if (is_thinned()) all.erase(std::ranges::unique(all, {}, &Point::x).begin(), all.end());
  return all;
}

logs::LogReport SeriesCharts::read(const std::string& name, const std::vector<logs::LogFile>& files,
                                   const LogSettings& settings) {
  using Key = std::pair<Against, std::int64_t>;
  std::map<Key, std::map<std::string, ThinnedLine, std::less<>>> parts;
  std::size_t lines = 0;
  const auto keep = [&](const logs::Sample& sample) {
    if (!is_drawn(sample)) return;
    const Against against = sample.step         ? Against::kStep
                            : sample.size_bytes ? Against::kSize
                                                : Against::kOrder;
    const Key key{against, sample.part.value_or(0)};
    if (lines == kMostSeriesOfJob && !parts.contains(key)) return;
    auto& metrics = parts[key];
    auto line = metrics.find(sample.metric);
    if (line == metrics.end()) {
      if (lines == kMostSeriesOfJob) return;
      ++lines;
      line = metrics.emplace(sample.metric, ThinnedLine()).first;
    }
    const std::int64_t x = sample.step.value_or(sample.size_bytes.value_or(line->second.count() + 1));
    line->second.add({static_cast<double>(x), sample.value, sample.warmup, sample.stall});
  };
  logs::LogReport report = logs::read_logs(files, {.settings = settings, .on_sample = keep});

  for (auto& [key, metrics] : parts) {
    const auto [against, part] = key;
    const bool is_alone =
        std::ranges::count(parts, against, [](const auto& each) { return each.first.first; }) == 1;
    std::vector<std::string> words;
    if (!name.empty()) words.push_back(name);
    if (!is_alone) words.push_back(part_name(report, part, against == Against::kSize));
    for (auto& [metric, line] : metrics) {
      if (series_.size() < kMostSeries)
        series_.push_back({join(words, ", "), metric, against, std::move(line)});
    }
  }
  return report;
}

void SeriesCharts::add_step_times(const std::string& name, const std::vector<double>& times_ms) {
  std::set<std::size_t> stalls;
  for (const stats::Stall& stall : stats::find_stalls(times_ms)) stalls.insert(stall.index);
  Series& series = series_.emplace_back(Series{name, kStepTimeMetric});
  for (std::size_t at = 0; at < times_ms.size(); ++at)
    series.line.add({.x = static_cast<double>(at + 1), .y = times_ms[at], .stall = stalls.contains(at)});
}

Value SeriesCharts::chart_of(Against against, const std::string& metric, Chart chart) const {
  // Fewer values are as well read from a table.
  const std::int64_t least = against == Against::kOrder ? 8 : 2;
  chart.y_label = axis_label(metric, unit_of(metric, settings_));
  bool is_thinned = false;
  for (const Series& series : series_) {
    if (series.against != against || series.metric != metric || series.line.count() < least) continue;
    is_thinned |= series.line.is_thinned();
    Line& line = chart.lines.emplace_back(Line{series.name, series.line.points()});
    if (metric != "loss") continue;
    for (Point& point : line.points) point.warmup = point.stall = false;
  }
  if (is_thinned) chart.x_label += " (thinned evenly, with the worst stalls kept)";
  return to_value(std::move(chart));
}

void SeriesCharts::add_steps(Page& page) const {
  Value::List charts;
  for (const auto& [metric, title] : kPaceCharts) {
    if (charts.size() == 2) break;
    Value chart = chart_of(
        Against::kStep, std::string(metric),
        {.title = title, .x_label = "step", .range = Chart::Range::kFromZero, .small = !charts.empty()});
    if (!chart.is_null()) charts.push_back(std::move(chart));
  }
  charts.push_back(chart_of(Against::kStep, "loss", {.title = "Loss", .x_label = "step", .small = true}));
  page.add("Steps", std::move(charts));
}

void SeriesCharts::add_sizes(Page& page) const {
  Value::List charts;
  const auto add = [&](const auto& known, Chart::Range range) {
    for (const auto& [metric, title] : known) {
      charts.push_back(
          chart_of(Against::kSize, std::string(metric),
                   {.title = title, .x_label = "message size", .axis = Chart::Axis::kBytes, .range = range}));
    }
  };
  add(kBandwidthCharts, Chart::Range::kFromZero);
  add(kLatencyCharts, Chart::Range::kLogarithmic);
  page.add("By message size", std::move(charts));
}

void SeriesCharts::add_others(Page& page) const {
  constexpr std::size_t kMostCharts = 4;
  std::set<std::string> tried;
  Value::List charts;
  for (const Series& series : series_) {
    if (series.against != Against::kOrder || !tried.insert(series.metric).second) continue;
    Value chart = chart_of(Against::kOrder, series.metric,
                           {.title = series.metric, .x_label = "value, in the order read", .small = true});
    if (!chart.is_null()) charts.push_back(std::move(chart));
    if (charts.size() == kMostCharts) break;
  }
  page.add("Printed values", std::move(charts));
}

void SeriesCharts::add_sections(Page& page) const {
  add_steps(page);
  add_sizes(page);
  add_others(page);
}

}  // namespace paceline::report::html
