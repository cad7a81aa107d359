#pragma once

#include "experiment/job_spec.h"
#include "experiment/outcome.h"
#include "job/job.h"
#include "launch/backend.h"

namespace paceline::engine {

/// Reads a finished trial's folder: the nodes' records, the output, the workload's report and the trace.
Outcome judge_trial(const JobSpec& spec, const Job& job, const fs::path& folder, const launch::JobEnd& end);

/// For a trial that never ran.
Outcome could_not_start(const std::string& why);

}  // namespace paceline::engine
