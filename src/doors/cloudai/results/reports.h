#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/results/run_results.h"

namespace paceline::cloudai {

bool is_enabled(const Plan& plan, const std::string& report);

/// ID/0/trajectory.csv, for the points that have ended.
void write_trajectory(const CasePlan& each, const ScenarioResults& results);
/// The same for a dry run: every point, with no score.
void write_empty_trajectory(const CasePlan& each);

/// Each workload's files, the best configurations and the pages. One that cannot be made costs no other;
/// the messages for those are returned.
std::vector<std::string> write_reports(const Plan& plan, const ScenarioResults& results);

/// Case, Status and Details, for each run.
Sheet status_sheet(const Plan& plan, const ScenarioResults& results);
/// "a: 9 points", and how many of them its agent may try.
std::string size_text(const CasePlan& each);
/// A sentence on the best point of a sweep.
std::string best_text(const CasePlan& each, const ScenarioResults& results);

}  // namespace paceline::cloudai
