#pragma once

#include "doors/cloudai/results/run_results.h"

// CloudAI's HTML files, under their own names and in Paceline's form.
namespace paceline::cloudai {

/// These two write nothing when there are no figures.
void write_run_page(const TestRun& run, const RunResult& result);
void write_comparison_page(const Plan& plan, const ScenarioResults& results, const Workload& workload);

void write_status_page(const Plan& plan, const ScenarioResults& results);
void write_sweep_page(const Plan& plan, const ScenarioResults& results);

}  // namespace paceline::cloudai
