#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "report/html/sections.h"
#include "report/views.h"

namespace paceline::report::html {
namespace {

using engine::CaseResult;
using engine::Result;
using engine::Verdict;

constexpr std::size_t kMostCases = 1200;
constexpr std::size_t kLongestCell = 200;

std::string short_text(std::string_view text) { return shortened(valid_utf8(text), kLongestCell); }

Tone verdict_tone(Verdict verdict) {
  if (verdict == Verdict::kBetter || verdict == Verdict::kFaster) return Tone::kGood;
  if (verdict == Verdict::kWorse || verdict == Verdict::kSlower) return Tone::kBad;
  return verdict == Verdict::kMasked || verdict == Verdict::kInconclusive ? Tone::kDoubt : Tone::kPlain;
}

/// Drawn as a dot on its interval. `scale` is "share", "ratio" or "value".
Value estimate_cell(const std::optional<stats::Estimate>& estimate, const char* scale,
                    std::string (*format)(double)) {
  if (!estimate) return "";
  Value cell =
      Value::map({{"text", format(estimate->value)}, {"sort", rounded(estimate->value)}, {"scale", scale}});
  if (const auto& interval = estimate->interval) {
    cell.set("range", format(interval->low) + " to " + format(interval->high));
    cell.set("low", rounded(interval->low)).set("high", rounded(interval->high));
  }
  return cell;
}

Value median_cell(const std::optional<stats::Estimate>& estimate) {
  if (!estimate) return "";
  const auto& interval = estimate->interval;
  if (!interval || interval->low == interval->high) return number_cell(estimate->value);
  return Value::map({{"text", figure_text(estimate->value)},
                     {"sort", rounded(estimate->value)},
                     {"detail", figure_text(interval->low) + " to " + figure_text(interval->high)}});
}

std::string ratio_text(double ratio) {
  return ratio < 10 ? fmt::format("{:.2f}", ratio) : format_number(ratio);
}

std::optional<stats::Estimate> metric_of(const CaseResult& each, const std::string& name) {
  const auto found = each.metrics.find(name);
  return found == each.metrics.end() ? std::nullopt : std::optional(found->second);
}

/// What its name does not already say. A setting too long for the cell is left out whole, since a part of a
/// secret would escape redaction.
std::string settings_text(const CaseResult& each, bool with_variables) {
  std::string text;
  const auto add = [&](const std::string& setting) {
    if (text.ends_with("...") || each.name.find(setting) != std::string::npos) return;
    text += (text.empty() ? "" : " ") + (text.size() + setting.size() < kLongestCell ? setting : "...");
  };
  for (const auto& [name, value] : each.params.entries()) add(name + "=" + value.text());
  for (const auto& [name, value] : each.variables) {
    if (with_variables) add(name + "=" + typed_form(value));
  }
  return text;
}

std::string with_unit(const std::string& metric, const Result& result) {
  const std::string unit = unit_of(metric, result.logs);
  return unit.empty() || metric.ends_with("_" + unit) ? metric : fmt::format("{} ({})", metric, unit);
}

Value name_cell(const Result& result, std::size_t index) {
  const CaseResult& each = result.cases[index];
  const bool is_best = index == result.best && result.cases.size() > 1 && !result.search();
  const std::string name = short_text(each.name);
  Value cell = is_best ? tagged_cell(name, "best", Tone::kGood) : Value::map({{"text", name}});
  return cell.set("detail", settings_text(each, !result.search()));
}

Value verdict_badge(const Result& result, std::size_t index) {
  const CaseResult& each = result.cases[index];
  if (!result.search()) return badge_cell(verdict_cell(each.judgement), verdict_tone(each.judgement.verdict));
  const bool is_tied = std::ranges::count(result.search()->ties, index) > 0;
  return badge_cell(point_verdict(result, index), index == result.best ? Tone::kGood
                                                  : each.failed > 0    ? Tone::kBad
                                                  : is_tied            ? Tone::kDoubt
                                                                       : Tone::kPlain);
}

/// In a search a point is ranked by its score, which need not be its median.
std::optional<stats::Estimate> headline_of(const Result& result, const CaseResult& each,
                                           const std::string& metric) {
  if (!result.search()) return metric_of(each, metric);
  if (!each.score) return std::nullopt;
  return stats::Estimate{*each.score};
}

}  // namespace

std::vector<std::size_t> cases_to_show(const Result& result) {
  std::vector<std::size_t> cases;
  if (result.search()) {
    cases = ranked_points(result);
  } else {
    for (std::size_t index = 0; index < result.cases.size(); ++index) {
      if (result.cases[index].is_shown()) cases.push_back(index);
    }
    // Among more cases than fit, those that went wrong must not be the ones left out.
    const bool is_crowded = cases.size() > kMostCases;
    std::ranges::stable_sort(cases, {}, [&](std::size_t index) {
      return std::tuple(index != result.baseline(), index != result.best,
                        is_crowded && result.cases[index].troubles.empty());
    });
  }
  cases.resize(std::min(cases.size(), kMostCases));
  return cases;
}

void add_cases(Page& page, const Result& result, const std::vector<std::size_t>& cases) {
  if (cases.empty() || (result.cases.size() == 1 && result.trials <= 1)) return;
  const std::string metric = headline_metric(result);
  const bool any_failed =
      std::ranges::any_of(result.cases, [](const CaseResult& each) { return each.failed > 0; });
  const bool compares = result.search() || (result.compares_cases() && result.cases.size() > 1);
  const bool shows_rate = any_failed && !result.search() && result.compares_cases();
  const bool shows_metric = result.goal || !shows_rate || !compares;
  Value::List rows;
  for (const std::size_t index : cases) {
    const CaseResult& each = result.cases[index];
    const int judged = each.passed + each.failed;
    rows.emplace_back(Value::List{
        name_cell(result, index), compares ? verdict_badge(result, index) : "",
        Value::List{fmt::format("{}/{}", each.failed, judged), judged > 0 ? 1.0 * each.failed / judged : -1},
        each.errors > 0 ? count_cell(each.errors) : "",
        shows_rate ? estimate_cell(each.failure_rate, "share", format_percent) : "",
        shows_metric ? estimate_cell(headline_of(result, each, metric), "value", figure_text) : "",
        compares ? estimate_cell(ratio_to_baseline(each, result), "ratio", ratio_text) : "",
        result.search() ? "" : short_text(trouble_cell(each, result))});
  }
  std::string reading = "A dot is the estimate and a bar its 95% interval, where the trials give one.";
  if (compares && !result.goal) reading += " A time ratio above 1 means slower than the baseline.";
  const auto hidden = std::ranges::count_if(result.cases, &CaseResult::is_shown) - std::ssize(cases);
  if (hidden > 0 && cases.size() == kMostCases)
    reading += fmt::format(" `result.json` has {} more.", count_of(hidden, "case"));
  const char* ratio = result.search() ? "Ratio to the best"
                      : result.goal   ? "Ratio to the baseline"
                                      : "Time ratio";
  Value::List blocks;
  blocks.push_back(table({result.search() ? "Point" : "Case", "Verdict", "Failed", "Errors", "Failure rate",
                          with_unit(metric, result), ratio, "Cause"},
                         std::move(rows)));
  blocks.push_back(caption(reading));
  page.add(result.search() ? "Points" : "Cases", std::move(blocks));
}

void add_metrics(Page& page, const Result& result, const std::vector<std::size_t>& cases) {
  constexpr std::size_t kMostColumns = 6;
  constexpr std::size_t kMostRows = 200;
  std::set<std::string> all;
  for (const std::size_t index : cases) {
    for (const auto& metric : result.cases[index].metrics) all.insert(metric.first);
  }
  // The opening or the table of cases has shown a few already.
  if (all.size() <= (result.trials == 1 ? kChiefFigures : result.goal ? 2U : 0U)) return;
  const bool cases_fit_across = cases.size() <= kMostColumns;
  const std::vector<std::string> names =
      chief_metrics({all.begin(), all.end()}, cases_fit_across ? kMostRows : kMostColumns);
  auto down = mapped(names, [&](const std::string& name) { return short_text(with_unit(name, result)); });
  auto across = mapped(cases, [&](std::size_t index) {
    return cases.size() == 1 ? "Median" : short_text(result.cases[index].name);
  });
  if (!cases_fit_across) std::swap(down, across);

  Value::List rows;
  for (std::size_t row = 0; row < down.size(); ++row) {
    Value::List cells(1, down[row]);
    for (std::size_t column = 0; column < across.size(); ++column) {
      const auto [which, metric] = cases_fit_across ? std::pair(column, row) : std::pair(row, column);
      cells.push_back(median_cell(metric_of(result.cases[cases[which]], names[metric])));
    }
    rows.emplace_back(std::move(cells));
  }
  across.insert(across.begin(), cases_fit_across ? "Metric" : "Case");
  Value::List blocks;
  blocks.push_back(table(across, std::move(rows)));
  blocks.push_back(caption(std::string("Medians over the trials that passed, above their 95% intervals.") +
                           (names.size() < all.size() ? " `result.json` has more metrics." : "")));
  page.add("Metrics", std::move(blocks));
}

}  // namespace paceline::report::html
