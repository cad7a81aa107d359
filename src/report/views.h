#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/result.h"
#include "report/stacks.h"

// This header puts a run's result into words, and writes the reports in the run's folder.
namespace paceline::report {

/// The points of a search that were tried: the best first, and last those that have no score.
std::vector<std::size_t> ranked_points(const engine::Result& result);
/// A point's verdict in a search, such as "best", "tie", "slower" or "failed: out-of-memory".
std::string point_verdict(const engine::Result& result, std::size_t index);

/// The one metric worth a column.
std::string headline_metric(const engine::Result& result);
/// The case's ratio to the baseline in the goal's metric, or else in time.
std::optional<stats::Estimate> ratio_to_baseline(const engine::CaseResult& each,
                                                 const engine::Result& result);

std::string verdict_cell(const engine::Judgement& judgement);
std::string trouble_cell(const engine::CaseResult& each, const engine::Result& result);
/// Whether the case's first finding says why its trials went wrong, as a straggler does not.
bool has_culprit_of_failure(const engine::CaseResult& each);

/// Evidence is one reason why a case's trials went wrong, as every view shows it.
struct Evidence {
  std::string heading;
  std::string text;
  /// Of the first trial that shows it, relative to the run's folder.
  fs::path folder;
  std::vector<int> culprits;
  bool is_error = false;
  std::vector<ShownStack> stacks;
};
std::vector<Evidence> evidence_of(const engine::CaseResult& each);

/// What a run prints at its end.
std::string terminal_view(const engine::Result& result, const fs::path& folder);

/// Rebuilds the files at the top of a run's folder, except report.html.
void write_text_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder);

}  // namespace paceline::report
