#include "report/case_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "engine/run_folder.h"

namespace paceline::report {

using engine::CaseResult;
using engine::Result;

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
                       const std::vector<int>& culprits, bool is_error) {
    if (std::ranges::count(all, text, &Evidence::text) > 0) return;
    all.push_back({fmt::format("{}, {} {}: {}", each.name, trials.size() == 1 ? "trial" : "trials",
                               shortened(range_list(trials), 40), what),
                   text, engine::trial_folder(each.name, trials.front()), culprits, is_error});
  };
  for (const auto& [finding, trials] : each.findings) {
    add(headline(finding) + (finding.hosts.empty() ? "" : " on " + join(finding.hosts, ", ")), trials,
        finding.evidence, finding.ranks, false);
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

}  // namespace paceline::report
