#include "report/html/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/html/page.h"

namespace paceline::report::html {
namespace {

Value to_value(const Line& line) {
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
  Value lines = Value::list();
  for (const Line& line : chart.lines) lines.push(to_value(line));
  Value block = Value::map({{"type", "chart"},
                            {"title", chart.title},
                            {"xLabel", chart.x_label},
                            {"yLabel", chart.y_label},
                            {"axis", kAxes[static_cast<std::size_t>(chart.axis)]},
                            {"range", kRanges[static_cast<std::size_t>(chart.range)]},
                            {"names", chart.names},
                            {"small", chart.small}});
  block.set("lines", std::move(lines));
  return block;
}

std::string axis_label(const std::string& metric, const std::string& unit) {
  return unit.empty() ? metric : unit;
}

}  // namespace paceline::report::html
