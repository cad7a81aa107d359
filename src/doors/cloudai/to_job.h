#pragma once

#include "doors/cloudai/plan.h"
#include "experiment/job_spec.h"

namespace paceline::cloudai {

/// The job of a point, or of every iteration of a plain case. Throws InputError when the system cannot run
/// it.
JobSpec to_job(const Plan& plan, const TestRun& run);

/// The values behind the $NAME in its settings and its hooks'.
Environment secrets_of(const Plan& plan, const TestRun& run);

}  // namespace paceline::cloudai
