#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/table.h"
#include "engine/result.h"

namespace paceline::report {

/// Of the points that were tried: the best first, and last those that have no score.
std::vector<std::size_t> ranked_points(const engine::Result& result);
/// "best", "tie", "slower", "failed: out-of-memory"
std::string point_verdict(const engine::Result& result, std::size_t index);

/// The best `most` points of a search, and after them those that have no score.
Table point_table(const engine::Result& result, std::size_t most);
Table effect_table(const engine::Result& result);

/// The one metric worth a column.
std::string headline_metric(const engine::Result& result);
/// Of the goal's metric, or else of the time.
std::optional<stats::Estimate> ratio_to_baseline(const engine::CaseResult& each,
                                                 const engine::Result& result);

std::string verdict_cell(const engine::Judgement& judgement);
std::string trouble_cell(const engine::CaseResult& each, const engine::Result& result);
/// Whether the case's first finding says why its trials went wrong, as a straggler does not.
bool has_culprit_of_failure(const engine::CaseResult& each);

struct Evidence {
  std::string heading;
  std::string text;
  /// Of the first trial that shows it, relative to the run's folder.
  fs::path folder;
  std::vector<int> culprits;
  bool is_error = false;
};
std::vector<Evidence> evidence_of(const engine::CaseResult& each);

/// What a run prints at its end.
std::string terminal_view(const engine::Result& result, const fs::path& folder);
std::string markdown_view(const engine::Result& result);

/// Rebuilds the files at the top of a run's folder. `directory` is where the run was started.
void write_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder,
                   const fs::path& directory = {});
/// All of them but report.html.
void write_text_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder);

}  // namespace paceline::report
