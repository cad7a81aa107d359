#pragma once

#include "experiment/job_spec.h"
#include "experiment/outcome.h"

namespace paceline::engine {

/// Amends the outcome of a trial for what Slurm has to do with it. A trial that only submitted a job has not
/// passed, unless `may_only_submit`: the tools behind the doors let the script's exit status stand.
void account_for_batch_jobs(const JobSpec& spec, const Job& job, const fs::path& folder, bool may_only_submit,
                            Outcome& outcome);

}  // namespace paceline::engine
