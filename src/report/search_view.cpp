#include "report/search_view.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"

namespace paceline::report {

using engine::CaseResult;

std::string standing(const engine::Result& result, std::size_t index) {
  const CaseResult& each = result.cases[index];
  if (index == result.best) return "best";
  if (std::ranges::count(result.search()->ties, index) > 0) return "tie";
  if (each.score) return std::string(name_of(each.judgement.verdict));
  if (each.troubles.empty()) return "no score";
  const Cause cause = each.troubles.front().cause;
  return (each.failed > 0 ? "failed" : "error") +
         (cause == Cause::kUnknown ? "" : ": " + std::string(name_of(cause)));
}

std::vector<std::size_t> ranked_points(const engine::Result& result) {
  std::vector<std::size_t> order;
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    if (result.cases[index].trials() > 0) order.push_back(index);
  }
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) {
    const auto& score = result.cases[index].score;
    return std::tuple(index == result.best, score.has_value(),
                      engine::sign_of(*result.goal) * score.value_or(0));
  });
  return order;
}

Table point_table(const engine::Result& result, std::size_t most) {
  const std::vector<std::size_t> order = ranked_points(result);
  Table table({"Point", ">Trials", ">" + result.goal->metric, "Against the best (95%)", "Verdict"});
  for (std::size_t place = 0; place < std::min(order.size(), most); ++place) {
    const CaseResult& each = result.cases[order[place]];
    const auto& ratio = each.judgement.goal_ratio;
    table.add_row({each.name, std::to_string(each.trials()), each.score ? format_number(*each.score) : "",
                   ratio ? engine::describe_ratio(*ratio) : "", standing(result, order[place])});
  }
  if (order.size() > most) {
    const auto failed = std::count_if(order.begin() + static_cast<std::ptrdiff_t>(most), order.end(),
                                      [&](std::size_t index) { return result.cases[index].failed > 0; });
    table.add_row({fmt::format("and {} more", order.size() - most), "", "", "",
                   failed > 0 ? fmt::format("{} failed", failed) : ""});
  }
  table.drop_empty_columns();
  return table;
}

Table effect_table(const engine::Result& result) {
  constexpr std::size_t kMostLevels = 8;
  Table table({"Parameter", ">Matters", "Best " + result.goal->metric + " with each value"});
  for (const engine::Effect& effect : result.search()->effects) {
    std::vector<std::string> levels;
    for (const engine::Effect::Level& level : effect.levels) {
      if (levels.size() == kMostLevels) {
        levels.emplace_back("...");
        break;
      }
      levels.push_back(level.value + ": " + (level.best ? format_number(*level.best) : "none"));
    }
    table.add_row({effect.parameter, effect.share ? fmt::format("{:.0f}%", *effect.share * 100) : "",
                   join(levels, ", ")});
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace paceline::report
