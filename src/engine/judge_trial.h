#pragma once

#include "engine/apply_workload.h"
#include "experiment/job_spec.h"
#include "experiment/outcome.h"
#include "job/job.h"
#include "launch/backend.h"

namespace paceline::engine {

/// The run waits while a trace is read, so only a failed trial's trace is read beyond this size.
inline constexpr std::uintmax_t kLargestTraceToWaitFor = std::uintmax_t{512} * kMebibyte;

/// Reads a finished trial's folder: the nodes' records, the output, the workload's report and the trace.
/// `handle` is the backend's name for the job.
Outcome judge_trial(const JobSpec& spec, const Job& job, const fs::path& folder, const launch::JobEnd& end,
                    const std::string& handle);

/// A trial that the planner stopped has the planner's `outcome`, and gains only its workload's metrics.
Outcome judge_stopped_trial(const JobSpec& spec, const Job& job, const fs::path& folder, Outcome outcome);

/// Lists the output of a trial's processes from its nodes' records. `job` tells which steps only prepare.
TrialOutput trial_output(const fs::path& folder, const Job& job = {});

}  // namespace paceline::engine
