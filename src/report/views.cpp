#include "report/views.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/run_folder.h"
#include "engine/verdicts/advice.h"
#include "experiment/settings/metric.h"
#include "report/case_text.h"
#include "report/search_view.h"

namespace paceline::report {
namespace {

using engine::CaseResult;
using engine::Result;

std::string with_interval(const stats::Estimate& estimate, std::string (*format)(double)) {
  if (!estimate.interval) return format(estimate.value);
  return fmt::format("{} ({} to {})", format(estimate.value), format(estimate.interval->low),
                     format(estimate.interval->high));
}

Table case_table(const Result& result) {
  const std::string metric = headline_metric(result);
  Table table({"Case", ">Failed", ">Errors", "Failure rate (95%)", ">" + metric, ">" + steady_name(metric),
               result.goal ? "Ratio" : "Time ratio (95%)", "Verdict", "Cause"});
  for (const CaseResult& each : result.cases) {
    if (each.only_screened) continue;
    const auto median_of = [&](const std::string& name) {
      return each.metrics.contains(name) ? format_number(each.metrics.at(name).value) : "";
    };
    const auto ratio = ratio_to_baseline(each, result);
    table.add_row(
        {each.name, fmt::format("{}/{}", each.failed, each.passed + each.failed),
         each.errors > 0 ? std::to_string(each.errors) : "",
         each.failure_rate && result.compares_cases() ? with_interval(*each.failure_rate, format_percent)
                                                      : "",
         median_of(metric), median_of(steady_name(metric)), ratio ? engine::describe_ratio(*ratio) : "",
         result.compares_cases() ? verdict_cell(each.judgement) : "", trouble_cell(each, result)});
  }
  table.drop_empty_columns();
  return table;
}

/// The baseline's, and that of the cases that went wrong in some other way.
std::vector<Evidence> chief_evidence(const Result& result) {
  constexpr std::size_t kMost = 4;
  if (result.cases.empty()) return {};
  const CaseResult& baseline = result.cases[result.lead_case()];
  std::vector<Evidence> chief = evidence_of(baseline);
  std::vector<engine::Trouble> shown = baseline.troubles;
  for (const CaseResult& each : result.cases) {
    if (&each == &baseline || each.troubles.empty() || each.only_screened || chief.size() >= kMost) continue;
    const bool is_usual = std::ranges::any_of(shown, [&](const engine::Trouble& usual) {
      return usual.cause == each.troubles.front().cause && usual.status == each.troubles.front().status;
    });
    if (is_usual && result.compares_cases()) continue;
    chief.push_back(evidence_of(each).front());
    if (result.search()) shown.push_back(each.troubles.front());
  }
  for (const CaseResult& each : result.cases) {
    if (&each != &baseline && each.troubles.empty() && !each.findings.empty() && !each.only_screened)
      chief.push_back(evidence_of(each).front());
  }
  if (chief.size() > kMost) chief.resize(kMost);
  return chief;
}

Table metric_table(const Result& result) {
  Table table({"Case", "Metric", "Median (95%)", "Unit"});
  for (const CaseResult& each : result.cases) {
    if (each.only_screened) continue;
    for (const auto& [name, estimate] : each.metrics) {
      table.add_row({each.name, name, with_interval(estimate, format_number), unit_of(name, result.logs)});
    }
  }
  return table;
}

}  // namespace

std::string terminal_view(const Result& result, const fs::path& folder) {
  constexpr std::size_t kMostPoints = 10;
  std::string text = (result.search() ? point_table(result, kMostPoints) : case_table(result)).to_text();
  if (result.search() && result.best) text += "\n" + effect_table(result).to_text();
  for (const Evidence& evidence : chief_evidence(result)) {
    text += fmt::format("\n{}\n  {}\n  see {}\n", printable(evidence.heading), printable(evidence.text),
                        printable((folder / evidence.folder).string()));
  }
  if (!result.notes.empty()) text += "\n";
  for (const std::string& note : result.notes) text += "Note: " + printable(note) + "\n";
  text += fmt::format("\n{}\n", printable(result.answer));
  if (!result.next.empty()) text += printable(result.next) + "\n";
  for (const std::string& command : result.commands) text += "  " + printable(command) + "\n";
  return text;
}

std::string markdown_view(const Result& result) {
  std::string text = fmt::format(
      "# {}\n\n**{}**\n\n{}, seed {}.{}\n\n{}", markdown_text(result.name), markdown_text(result.answer),
      count_of(static_cast<std::int64_t>(result.trials), "trial"), result.seed,
      result.compares_cases() && !result.goal ? " A time ratio above 1 means slower than the baseline." : "",
      (result.search() ? point_table(result, result.cases.size()) : case_table(result)).to_markdown());
  if (result.search() && result.best) text += "\n## What mattered\n\n" + effect_table(result).to_markdown();
  std::string evidence_text;
  for (const CaseResult& each : result.cases) {
    if (each.only_screened) continue;
    for (const Evidence& evidence : evidence_of(each)) {
      evidence_text += fmt::format("\n[{}]({})\n\n{}", markdown_text(evidence.heading),
                                   evidence.folder.string(), markdown_code_block(evidence.text));
    }
  }
  if (!evidence_text.empty()) text += "\n## Evidence\n" + evidence_text;
  if (std::ranges::any_of(result.cases, [](const CaseResult& each) { return !each.metrics.empty(); })) {
    text += "\n## Metrics\n\nOver the trials that passed.\n\n" + metric_table(result).to_markdown();
  }
  if (!result.notes.empty()) text += "\n## Notes\n\n";
  for (const std::string& note : result.notes) text += "- " + markdown_text(note) + "\n";
  if (!result.next.empty()) text += "\n## What to do next\n\n" + markdown_text(result.next) + "\n";
  if (!result.commands.empty()) text += "\n" + markdown_code_block(join(result.commands, "\n"));
  return text;
}

}  // namespace paceline::report
