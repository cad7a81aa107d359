#pragma once

#include "experiment/job/job.h"
#include "experiment/trace_settings.h"

namespace paceline::launch {

/// Below the trial's folder.
inline constexpr const char* kTraceFolder = "trace";

/// Loads the recorder into the main step's processes, and samples telemetry beside them.
Job with_tracer(Job job, const TraceSettings& settings);

}  // namespace paceline::launch
