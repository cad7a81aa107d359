#pragma once

#include "doors/cloudai/results/verdicts.h"

// CloudAI's HTML files, under their own names and in Paceline's form.
namespace paceline::cloudai {

/// These two write nothing when there are no figures.
void write_run_page(const TestRun& run, const Verdict& verdict);
void write_comparison_page(const Plan& plan, const Verdicts& verdicts, const Workload& workload);

void write_status_page(const Plan& plan, const Verdicts& verdicts);
void write_sweep_page(const Plan& plan, const Verdicts& verdicts);

}  // namespace paceline::cloudai
