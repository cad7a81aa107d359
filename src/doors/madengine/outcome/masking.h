#pragma once

#include <vector>

#include "doors/madengine/job/model_job.h"
#include "doors/madengine/results/result.h"

// The engine masks a job's secrets in its output; these do so in what a script reports.
namespace paceline::madengine {

/// The CSV files that the nodes left in the trial's folder.
void mask_tables(const Plan& plan, const fs::path& trial_folder);

/// For a file that could not be changed, or is not ours to change.
void mask_rows(const Plan& plan, std::vector<Result>& rows);

}  // namespace paceline::madengine
