#include "report/views.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "engine/run_folder.h"
#include "engine/search/scores.h"
#include "engine/verdicts/advice.h"
#include "experiment/experiment_file.h"
#include "experiment/settings/metric.h"
#include "report/bisect_views.h"
#include "report/fleet_views.h"

namespace paceline::report {
namespace {

using engine::CaseResult;
using engine::Result;

std::string with_interval(const stats::Estimate& estimate, std::string (*format)(double)) {
  if (!estimate.interval) return format(estimate.value);
  return fmt::format("{} ({} to {})", format(estimate.value), format(estimate.interval->low),
                     format(estimate.interval->high));
}

/// The best `most` points of a search, and after them those that have no score.
Table point_table(const Result& result, std::size_t most) {
  const std::vector<std::size_t> order = ranked_points(result);
  Table table({"Point", ">Trials", ">" + result.goal->metric, "Against the best (95%)", "Verdict"});
  for (std::size_t place = 0; place < std::min(order.size(), most); ++place) {
    const CaseResult& each = result.cases[order[place]];
    const auto& ratio = each.judgement.goal_ratio;
    table.add_row({each.name, std::to_string(each.trials()), each.score ? format_number(*each.score) : "",
                   ratio ? engine::describe_ratio(*ratio) : "", point_verdict(result, order[place])});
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

Table effect_table(const Result& result) {
  constexpr std::size_t kMostLevels = 8;
  Table table({"Parameter", ">Matters", "Best " + result.goal->metric + " with each value"});
  for (const engine::Effect& effect : result.search()->effects) {
    auto levels = mapped(effect.levels, [](const engine::Effect::Level& level) {
      return level.value + ": " + (level.best ? format_number(*level.best) : "none");
    });
    levels.resize(std::min(levels.size(), kMostLevels + 1));
    if (levels.size() > kMostLevels) levels.back() = "...";
    table.add_row({effect.parameter, effect.share ? fmt::format("{:.0f}%", *effect.share * 100) : "",
                   join(levels, ", ")});
  }
  table.drop_empty_columns();
  return table;
}

Table case_table(const Result& result) {
  const std::string metric = headline_metric(result);
  Table table({"Case", ">Failed", ">Errors", "Failure rate (95%)", ">" + metric, ">" + steady_name(metric),
               result.goal ? "Ratio" : "Time ratio (95%)", "Verdict", "Cause"});
  for (const CaseResult& each : result.cases) {
    if (!each.is_shown()) continue;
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
  // The views of a fleet and of a bisection choose their own evidence.
  if (result.cases.empty() || result.fleet() || result.bisect()) return {};
  const CaseResult& baseline = result.cases[result.lead_case()];
  std::vector<Evidence> chief = evidence_of(baseline);
  std::vector<engine::Trouble> shown = baseline.troubles;
  for (const CaseResult& each : result.cases) {
    if (&each == &baseline || each.troubles.empty() || !each.is_shown() || chief.size() >= kMost) continue;
    const bool is_usual = std::ranges::any_of(shown, [&](const engine::Trouble& usual) {
      return usual.cause == each.troubles.front().cause && usual.status == each.troubles.front().status;
    });
    if (is_usual && result.compares_cases()) continue;
    chief.push_back(evidence_of(each).front());
    if (result.search()) shown.push_back(each.troubles.front());
  }
  for (const CaseResult& each : result.cases) {
    if (&each != &baseline && each.troubles.empty() && !each.findings.empty() && each.is_shown())
      chief.push_back(evidence_of(each).front());
  }
  if (chief.size() > kMost) chief.resize(kMost);
  return chief;
}

Table metric_table(const Result& result) {
  Table table({"Case", "Metric", "Median (95%)", "Unit"});
  for (const CaseResult& each : result.cases) {
    if (!each.is_shown()) continue;
    for (const auto& [name, estimate] : each.metrics) {
      table.add_row({each.name, name, with_interval(estimate, format_number), unit_of(name, result.logs)});
    }
  }
  return table;
}

std::string markdown_view(const Result& result) {
  std::string text = fmt::format(
      "# {}\n\n**{}**\n\n{}, seed {}.{}\n\n{}", markdown_text(result.name), markdown_text(result.answer),
      count_of(static_cast<std::int64_t>(result.trials), "trial"), result.seed,
      result.compares_cases() && !result.goal ? " A time ratio above 1 means slower than the baseline." : "",
      result.fleet() ? fleet_markdown(result)
      : result.bisect()
          ? bisect_markdown(result)
          : (result.search() ? point_table(result, result.cases.size()) : case_table(result)).to_markdown());
  if (result.search() && result.best) text += "\n## What mattered\n\n" + effect_table(result).to_markdown();
  std::string evidence_text;
  for (const CaseResult& each : result.cases) {
    if (!each.is_shown()) continue;
    for (const Evidence& evidence : evidence_of(each)) {
      evidence_text += fmt::format("\n[{}]({})\n\n{}", markdown_text(evidence.heading),
                                   evidence.folder.string(), markdown_code_block(evidence.text));
      for (const ShownStack& stack : evidence.stacks) evidence_text += to_markdown(stack);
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

}  // namespace

std::string point_verdict(const Result& result, std::size_t index) {
  const CaseResult& each = result.cases[index];
  if (index == result.best) return "best";
  if (std::ranges::count(result.search()->ties, index) > 0) return "tie";
  if (each.score) return std::string(name_of(each.judgement.verdict));
  if (each.troubles.empty()) return "no score";
  const Cause cause = each.troubles.front().cause;
  return (each.failed > 0 ? "failed" : "error") +
         (cause == Cause::kUnknown ? "" : ": " + std::string(name_of(cause)));
}

std::vector<std::size_t> ranked_points(const Result& result) {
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

std::string headline_metric(const Result& result) {
  if (result.goal) return result.goal->metric;
  std::string chosen;
  for (const CaseResult& each : result.cases) {
    if (each.metrics.contains(kStepTimeMetric)) return kStepTimeMetric;
    for (const auto& entry : each.metrics) {
      if (chosen.empty() && entry.first != kWallTimeMetric) chosen = entry.first;
    }
  }
  return chosen.empty() ? kWallTimeMetric : chosen;
}

std::optional<stats::Estimate> ratio_to_baseline(const CaseResult& each, const Result& result) {
  if (result.goal) return each.judgement.goal_ratio;
  return each.time ? std::optional(each.time->ratio) : std::nullopt;
}

std::string verdict_cell(const engine::Judgement& judgement) {
  const std::string name(name_of(judgement.verdict));
  return judgement.trials_needed ? fmt::format("{} (needs {})", name, *judgement.trials_needed) : name;
}

bool has_culprit_of_failure(const CaseResult& each) {
  return !each.findings.empty() && each.findings.front().finding.kind != FindingKind::kStraggler;
}

std::string trouble_cell(const CaseResult& each, const Result& result) {
  if (each.ran_only_in_groups()) return each.cleared_by.empty() ? "only tried in a group" : "not tried alone";
  if (result.finished && each.trials() == 0) return "never ran";
  const bool has_culprit = has_culprit_of_failure(each);
  std::vector<std::string> parts;
  if (!each.troubles.empty() && (each.troubles.front().cause != Cause::kUnknown || !has_culprit)) {
    parts.emplace_back(name_of(each.troubles.front().cause));
  }
  if (!each.findings.empty()) parts.push_back(headline(each.findings.front().finding));
  return join(parts, has_culprit ? ": " : "; ") +
         (each.troubles.size() > 1 || each.findings.size() > 1 ? ", and others" : "");
}

std::vector<Evidence> evidence_of(const CaseResult& each) {
  std::vector<Evidence> all;
  const auto add = [&](const std::string& what, const std::vector<int>& trials, const std::string& text,
                       const std::vector<int>& culprits, bool is_error, std::vector<ShownStack> stacks = {}) {
    if (std::ranges::count(all, text, &Evidence::text) > 0) return;
    all.push_back({fmt::format("{}, {} {}: {}", each.name, trials.size() == 1 ? "trial" : "trials",
                               shortened(range_list(trials), 40), what),
                   text, engine::trial_folder(each.name, trials.front()), culprits, is_error,
                   std::move(stacks)});
  };
  for (const auto& [finding, trials] : each.findings) {
    add(headline(finding) + (finding.hosts.empty() ? "" : " on " + join(finding.hosts, ", ")), trials,
        finding.evidence, finding.ranks, false, culprit_stacks(finding));
  }
  for (const engine::Trouble& trouble : each.troubles) {
    const bool is_error = trouble.status == TrialStatus::kError;
    const bool adds_nothing = trouble.cause == Cause::kWrongResults || trouble.cause == Cause::kUnknown;
    if (adds_nothing && has_culprit_of_failure(each) &&
        std::ranges::includes(each.findings.front().trials, trouble.trials))
      continue;
    add(is_error                           ? "error"
        : trouble.cause == Cause::kUnknown ? "failed"
                                           : std::string(name_of(trouble.cause)),
        trouble.trials, trouble.evidence, {}, is_error);
  }
  return all;
}

std::string terminal_view(const Result& result, const fs::path& folder) {
  constexpr std::size_t kMostPoints = 10;
  std::string text =
      result.fleet()    ? fleet_text(result, folder)
      : result.bisect() ? bisect_text(result)
                        : (result.search() ? point_table(result, kMostPoints) : case_table(result)).to_text();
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

void write_text_reports(const engine::RunState& state, const Result& result, const fs::path& folder) {
  write_file_atomically(folder / engine::kResultFile, to_pretty_json(to_value(result)));
  write_file_atomically(folder / engine::kReportFile, markdown_view(result));
  if (result.search() && result.best) {
    const Experiment best = with_only(state.experiment(), state.case_at(*result.best));
    write_file_atomically(folder / engine::kBestFile, to_yaml(to_value(best)));
  }
}

}  // namespace paceline::report
