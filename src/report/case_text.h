#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/result.h"

// What every view of a result says about a case.
namespace paceline::report {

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

}  // namespace paceline::report
