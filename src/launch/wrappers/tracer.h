#pragma once

#include "experiment/settings/trace_settings.h"
#include "job/job.h"

namespace paceline::launch {

/// Loads the recorder into the main step's processes, and samples telemetry beside them.
Job with_tracer(Job job, const TraceSettings& settings);

}  // namespace paceline::launch
