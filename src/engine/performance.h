#pragma once

#include <string>
#include <vector>

#include "engine/apply_workload.h"
#include "job/job.h"
#include "logs/perf_csv.h"

namespace paceline::engine {

/// Fails a trial that does not report its performance as `rule` asks, and otherwise adds the figures to its
/// metrics. `handle` is the backend's name for the job. `outcome.detectors.captured` gets `performance`,
/// which is the figure as it was printed or the name of the table, and with it either the figure's `metric`
/// or, as `table`, the rule's pattern for the file whose rows `reported_rows` gives.
void check_performance(const PerformanceRule& rule, const TrialOutput& output, const Job& job,
                       const std::string& handle, Outcome& outcome);

/// Reads the rows by which `check_performance` judged a trial. Throws InputError.
std::vector<logs::ReportedRow> reported_rows(const PerformanceRule& rule, const fs::path& trial_folder,
                                             int nodes, const Masks& secrets);

}  // namespace paceline::engine
