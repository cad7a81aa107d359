#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/unicode.h"
#include "engine/search/scores.h"
#include "report/html/chart.h"
#include "report/html/run_sections.h"

namespace paceline::report::html {
namespace {

using engine::Effect;
using engine::Result;

constexpr std::size_t kMostDots = 2000;
constexpr std::size_t kMostEffectsDrawn = 6;
constexpr std::size_t kMostLevels = 200;
constexpr std::size_t kLongestLabel = 100;

Value progress_chart(const Result& result, const std::string& y_label) {
  const auto& steps = result.search()->progress;
  const double sign = engine::sign_of(*result.goal);
  const std::size_t stride = steps.size() / kMostDots + 1;
  Line first{"first trial of a point", {}, Line::Style::kDots};
  Line best{"best first score, of points that never failed", {}, Line::Style::kStairs};
  Line again{"re-run", {}, Line::Style::kRings};
  Line failed{"no score", {}, Line::Style::kCrosses};
  for (std::size_t at = 0; at < steps.size(); ++at) {
    const engine::CaseResult& each = result.cases[steps[at].case_index];
    const Point point{.x = static_cast<double>(at + 1),
                      .y = steps[at].score.value_or(NAN),
                      .label = shortened(valid_utf8(each.name), kLongestLabel)};
    const bool leads = steps[at].score && !steps[at].is_rerun && each.failed == 0 &&
                       (best.points.empty() || sign * point.y > sign * best.points.back().y);
    if (leads && best.points.size() == kMostDots) best.points.pop_back();
    if (leads) best.points.push_back(point);
    if (at % stride == 0)
      (!steps[at].score ? failed : steps[at].is_rerun ? again : first).points.push_back(point);
  }
  if (!best.points.empty()) {
    best.points.push_back(best.points.back());
    best.points.back().x = static_cast<double>(steps.size());
  }
  return to_value(
      Chart{.title = result.goal->metric + (sign > 0 ? ", higher is better" : ", lower is better"),
            .x_label = stride == 1 ? "trial" : fmt::format("trial (one in {} is drawn)", stride),
            .y_label = y_label,
            .lines = {first, best, again, failed}});
}

Value effect_chart(const Effect& effect, const std::string& y_label) {
  Chart chart{.title = effect.parameter, .y_label = y_label, .axis = Chart::Axis::kNames, .small = true};
  Line best{.style = Line::Style::kDots};
  Line failed{.style = Line::Style::kCrosses};
  const std::size_t stride = effect.levels.size() / kMostLevels + 1;
  for (std::size_t at = 0; at < effect.levels.size(); at += stride) {
    const Effect::Level& level = effect.levels[at];
    if (level.points == 0) continue;
    const std::string value = shortened(valid_utf8(level.value), kLongestLabel);
    (level.best ? best : failed)
        .points.push_back({.x = static_cast<double>(chart.names.size()),
                           .y = level.best.value_or(NAN),
                           .label = fmt::format("{}={}: {}, {} failed", effect.parameter, value,
                                                count_of(level.points, "point"), level.failed)});
    chart.names.push_back(value);
  }
  chart.lines = {best, failed};
  return to_value(std::move(chart));
}

}  // namespace

void add_search(Page& page, const Result& result) {
  if (!result.search() || !result.goal) return;
  const std::string y_label = axis_label(result.goal->metric, unit_of(result.goal->metric, result.logs));
  page.add("Search", {progress_chart(result, y_label)});

  const std::vector<Effect>& effects = result.search()->effects;
  if (effects.empty()) return;
  Value::List rows;
  Value::List blocks;
  for (const Effect& effect : effects) {
    const auto tried =
        std::ranges::count_if(effect.levels, [](const Effect::Level& level) { return level.points > 0; });
    rows.emplace_back(Value::List{effect.parameter, share_cell(effect.share), count_cell(tried)});
    if (blocks.size() < kMostEffectsDrawn) blocks.push_back(effect_chart(effect, y_label));
  }
  blocks.push_back(
      caption("A dot is the best score with that value, and a cross means that no point with it scored."));
  blocks.push_back(table({"Parameter", "Share of the spread in scores", "Values tried"}, std::move(rows)));
  page.add("Parameters", std::move(blocks));
}

}  // namespace paceline::report::html
