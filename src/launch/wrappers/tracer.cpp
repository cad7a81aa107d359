#include "launch/wrappers/tracer.h"

#include "job/workload_report.h"
#include "launch/make_job.h"
#include "trace/capture.h"

namespace paceline::launch {

Job with_tracer(Job job, const TraceSettings& settings) {
  const std::string folder = std::string("${") + kTrialDirVariable + "}/" + kTraceFolder;
  const trace::CaptureVariables capture =
      trace::capture_variables(settings, folder, helper_on_node(trace::kRecorderLibrary).text);
  for (const auto& [name, value] : capture.variables)
    set_variable(job.main.env, name, {Text::Kind::kExpand, value});
  set_variable(job.main.env, "LD_PRELOAD", {Text::Kind::kExpand, capture.preload + ":${LD_PRELOAD}"});
  if (settings.telemetry) {
    job.before.push_back({.name = "telemetry",
                          .command = {helper_on_node("paceline-telemetry"), {Text::Kind::kExpand, folder}},
                          .background = true,
                          .optional = true});
  }
  return job;
}

}  // namespace paceline::launch
