#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "report/case_text.h"
#include "report/html/log_sections.h"
#include "report/html/run_sections.h"

namespace paceline::report::html {
namespace {

using engine::CaseResult;
using engine::Result;
using engine::Verdict;

constexpr std::size_t kMostCases = 1200;
constexpr std::size_t kLongestCell = 200;

std::string short_text(std::string_view text) { return shortened(valid_utf8(text), kLongestCell); }

Tone tone_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kBetter:
    case Verdict::kFaster:
      return Tone::kGood;
    case Verdict::kMasked:
    case Verdict::kInconclusive:
      return Tone::kDoubt;
    case Verdict::kWorse:
    case Verdict::kSlower:
      return Tone::kBad;
    default:
      return Tone::kPlain;
  }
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

std::string ratio_text(double ratio) {
  return ratio < 10 ? fmt::format("{:.2f}", ratio) : format_number(ratio);
}

std::optional<stats::Estimate> metric_of(const CaseResult& each, const std::string& name) {
  const auto found = each.metrics.find(name);
  return found == each.metrics.end() ? std::nullopt : std::optional(found->second);
}

Value name_cell(const Result& result, std::size_t index) {
  const std::string name = short_text(result.cases[index].name);
  return index == result.best && result.cases.size() > 1 ? tagged_cell(name, "best", Tone::kGood) : name;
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

}  // namespace

std::vector<std::size_t> cases_to_show(const Result& result) {
  std::vector<std::size_t> cases;
  for (std::size_t index = 0; index < result.cases.size(); ++index) {
    if (!result.cases[index].only_screened) cases.push_back(index);
  }
  const auto order = [&](std::size_t index) {
    const CaseResult& each = result.cases[index];
    if (result.search) {
      const auto score = each.failed == 0 ? metric_of(each, result.goal->metric) : std::nullopt;
      const double sign = result.goal->direction == Direction::kHigherIsBetter ? -1 : 1;
      return std::pair(index == result.best ? 0 : score ? 1 : 2, score ? sign * score->value : 0);
    }
    // Among more cases than fit, those that went wrong must not be the ones left out.
    const bool can_wait = cases.size() > kMostCases && each.failed + each.errors == 0;
    return std::pair(index == result.baseline && result.compares_cases ? 0
                     : index == result.best                            ? 1
                     : can_wait                                        ? 3
                                                                       : 2,
                     0.0);
  };
  std::ranges::stable_sort(cases, {}, order);
  cases.resize(std::min(cases.size(), kMostCases));
  return cases;
}

void add_cases(Page& page, const RunSource& run, const std::vector<std::size_t>& cases) {
  const Result& result = run.result;
  if (result.cases.size() == 1 && result.trials <= 1) return;
  const std::string metric = headline_metric(result);
  const bool any_failed =
      std::ranges::any_of(result.cases, [](const CaseResult& each) { return each.failed > 0; });
  const bool compares = result.compares_cases && result.cases.size() > 1;
  const bool shows_rate = any_failed && !result.search && result.trials > result.cases.size();
  const bool shows_metric = result.goal || !shows_rate || !compares;
  Value::List rows;
  for (const std::size_t index : cases) {
    const CaseResult& each = result.cases[index];
    const int judged = each.passed + each.failed;
    const bool is_tied = result.search && std::ranges::count(result.search->ties, index) > 0;
    rows.emplace_back(Value::List{
        is_tied ? tagged_cell(short_text(each.name), "tie", Tone::kDoubt) : name_cell(result, index),
        compares && !result.search ? badge_cell(verdict_cell(each.judgement), tone_of(each.judgement.verdict))
                                   : "",
        Value::List{fmt::format("{}/{}", each.failed, judged), judged > 0 ? 1.0 * each.failed / judged : -1},
        each.errors > 0 ? count_cell(each.errors) : "",
        shows_rate ? estimate_cell(each.failure_rate, "share", format_percent) : "",
        shows_metric ? estimate_cell(metric_of(each, metric), "value", figure_text) : "",
        compares ? estimate_cell(ratio_to_baseline(each, result), "ratio", ratio_text) : "",
        settings_text(each, !result.search), short_text(trouble_cell(each))});
  }
  std::string reading = "A dot is the estimate and a bar its 95% interval, where the trials give one.";
  if (compares && !result.goal) reading += " A time ratio above 1 means slower than the baseline.";
  const auto hidden = std::ranges::count(result.cases, false, &CaseResult::only_screened) - std::ssize(cases);
  if (hidden > 0) reading += fmt::format(" `result.json` has {} more.", count_of(hidden, "case"));
  const char* ratio = result.search ? "Ratio to the best"
                      : result.goal ? "Ratio to the baseline"
                                    : "Time ratio";
  Value::List blocks;
  blocks.push_back(table({result.search ? "Point" : "Case", "Verdict", "Failed", "Errors", "Failure rate",
                          with_unit(metric, result), ratio, "Settings", "Cause"},
                         std::move(rows)));
  blocks.push_back(caption(reading));
  page.add(result.search ? "Points" : "Cases", std::move(blocks));
}

void add_metrics(Page& page, const Result& result, const std::vector<std::size_t>& cases) {
  constexpr std::size_t kMostRows = 4000;
  constexpr std::size_t kMostOfCase = 200;
  std::set<std::string> all;
  for (const std::size_t index : cases) {
    for (const auto& metric : result.cases[index].metrics) all.insert(metric.first);
  }
  const bool adds_nothing = all.size() == 1 && result.goal && all.contains(result.goal->metric);
  if (all.empty() || adds_nothing) return;
  const std::vector<std::string> names =
      chief_metrics({all.begin(), all.end()}, std::min(kMostOfCase, kMostRows / cases.size()));
  Value::List rows;
  for (const std::string& name : names) {
    for (const std::size_t index : cases) {
      const auto estimate = metric_of(result.cases[index], name);
      if (!estimate) continue;
      const auto& interval = estimate->interval;
      rows.emplace_back(Value::List{
          short_text(name), cases.size() > 1 ? short_text(result.cases[index].name) : "",
          number_cell(estimate->value),
          interval ? Value::List{figure_text(interval->low) + " to " + figure_text(interval->high),
                                 rounded(interval->low)}
                   : Value(""),
          unit_of(name, result.logs)});
    }
  }
  Value::List blocks;
  blocks.push_back(table({"Metric", "Case", "Median", "95% interval", "Unit"}, std::move(rows)));
  blocks.push_back(caption(std::string("Over the trials that passed.") +
                           (names.size() < all.size() ? " `result.json` has more metrics." : "")));
  page.add("Metrics", std::move(blocks));
}

}  // namespace paceline::report::html
