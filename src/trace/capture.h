#pragma once

#include <cstdint>
#include <string>
#include <thread>

#include "base/files.h"
#include "base/process.h"
#include "experiment/settings/trace_settings.h"
#include "trace/live/live.h"

// What `paceline trace` and the engine share to trace a job.
namespace paceline::trace {

/// The recorder's name, for `installed_file`.
inline constexpr const char* kRecorderLibrary = "libpaceline-recorder.so";

/// CaptureVariables is the environment that makes a job load the recorder.
struct CaptureVariables {
  Environment variables;
  /// Goes before whatever LD_PRELOAD holds where the job runs, with a colon between.
  std::string preload;
};

/// `folder` and `library` are absolute paths as the job's processes see them; the folder need not exist yet.
/// A profiler plugin of the user's own is replaced unless `settings.nccl_events` is empty.
/// Throws RunError for a library path that LD_PRELOAD cannot hold.
CaptureVariables capture_variables(const TraceSettings& settings, const fs::path& folder,
                                   const fs::path& library = installed_file(kRecorderLibrary));

/// Says that a run recorded nothing, and gives the likely reasons. Several lines, with no final line end.
std::string nothing_recorded_message(const fs::path& folder);

/// EndWitness notes in each process's file the moment at which that process was gone.
///
/// A process that gets SIGKILL cannot say when, and some launchers kill the other ranks within a millisecond,
/// far less than a heartbeat. Only a witness on the same host can then tell which was first. The folder must
/// exist. Where the kernel refuses to watch it, this does nothing.
class EndWitness {
 public:
  explicit EndWitness(const fs::path& folder);
  EndWitness(const EndWitness&) = delete;
  EndWitness& operator=(const EndWitness&) = delete;
  ~EndWitness();

 private:
  Pipe stop_;
  std::thread thread_;
};

}  // namespace paceline::trace
