#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/results/run_results.h"

// Writes CloudAI's reports on a scenario: tables, trajectories, best configurations, pages and the archive.
namespace paceline::cloudai {

bool is_enabled(const ScenarioPlan& plan, const std::string& report);

/// Writes ID/0/trajectory.csv, for the points that have ended, or in a dry run for all.
void write_trajectory(const CasePlan& each, const ScenarioResults& results, bool is_dry = false);

/// Writes each workload's files, the best configurations and the pages. One that cannot be written does not
/// stop the others, and its error is returned.
std::vector<std::string> write_reports(const ScenarioPlan& plan, const ScenarioResults& results);

/// Writes ROOT.tgz. It replaces an earlier one of Paceline's, and any other is kept as ROOT.tgz.orig.
void write_archive(const ScenarioPlan& plan);

/// Makes the table of cases: Case, Status and Details, for each run.
Sheet status_sheet(const ScenarioPlan& plan, const ScenarioResults& results);
/// Says how large a case is, as in "a: 9 points", and how many points its agent may try.
std::string size_text(const CasePlan& each);
/// Gives a sentence on the best point of a sweep.
std::string best_text(const CasePlan& each, const ScenarioResults& results);

}  // namespace paceline::cloudai
