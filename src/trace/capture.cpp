#include "trace/capture.h"

#include <unistd.h>

#include "base/errors.h"
#include "base/unicode.h"
#include "recorder/variables.h"
#include "trace/live/process_file.h"

namespace paceline::trace {

CaptureVariables capture_variables(const TraceSettings& settings, const fs::path& folder,
                                   const fs::path& library) {
  if (library.string().find_first_of(" :") != std::string::npos) {
    throw RunError(
        "cannot preload " + printable(library.string()) +
        ", since LD_PRELOAD takes no path with a space or a colon; install Paceline somewhere else");
  }
  int events = 0;
  if (settings.nccl_events.contains(NcclEvents::kKernels)) events |= recorder::kKernelEvents;
  if (settings.nccl_events.contains(NcclEvents::kProxy)) events |= recorder::kProxyEvents;
  if (settings.nccl_events.contains(NcclEvents::kSteps)) events |= recorder::kStepEvents;
  // Every one is set, so that none is inherited from an outer trace.
  Environment variables = {{recorder::kFolderVariable, folder.string()},
                           {recorder::kFullVariable, settings.full ? "1" : "0"},
                           {recorder::kRingBytesVariable, std::to_string(settings.ring_bytes)},
                           {recorder::kSampleHzVariable, std::to_string(settings.sample_hz)},
                           {recorder::kTracerFramesVariable, settings.tracer_frames ? "1" : "0"},
                           {recorder::kNcclEventsVariable, std::to_string(events)}};
  // NCCL 2.27.3 takes no path here. The bare name finds the library because it is preloaded.
  if (events != 0) variables["NCCL_PROFILER_PLUGIN"] = kRecorderLibrary;
  return {std::move(variables), library.string()};
}

std::string nothing_recorded_message(const fs::path& folder) {
  const std::string name = printable(folder.string());
  const std::string start = "Nothing was recorded in " + name;
  for (const fs::path& file : files_in(folder)) {
    if (const auto unwritten = native::as_unwritten(file))
      return with_errno(start + ", which had no room", unwritten->error) + ".";
  }
  std::error_code error;
  if (fs::exists(folder, error) && access(folder.c_str(), W_OK | X_OK) != 0)
    return with_errno(start + ", which cannot be written") + ".";
  return start +
         ". The likely reasons:\n"
         "  - The program made no NCCL, RCCL or MPI call. vLLM's own all-reduce kernels make none.\n"
         "  - It uses Gloo outside PyTorch, or in a PyTorch that was built with the old C++ ABI.\n"
         "  - NCCL is linked statically. Only its profiler plugin then sees it, from NCCL 2.28.3.\n"
         "  - MPI or the whole program is linked statically, or the program is set-user-ID.\n"
         "  - A launcher, container or script did not pass on LD_PRELOAD and PACELINE_TRACE_DIR.\n"
         "  - The ranks ran on hosts, or as users, that cannot read the tracer or write to this folder.";
}

}  // namespace paceline::trace
