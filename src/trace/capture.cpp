#include "trace/capture.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/errors.h"
#include "base/unicode.h"
#include "recorder/variables.h"
#include "trace/native/life.h"
#include "trace/native/process_file.h"

namespace paceline::trace {
namespace {

using native::ProcessFile;

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    std::error_code vanished;
    if (entry->is_regular_file(vanished)) files.push_back(entry->path());
  }
  return files;
}

bool is_in_a_call(const ProcessFile& file) {
  const recorder::Header& header = file.header();
  const native::Clock clock(header.first, native::last_heartbeat(header), file.has(recorder::kCounterTicks));
  const Nanoseconds now = clock.time(native::last_heartbeat(header).ticks);
  return std::ranges::any_of(file.lanes(), [&](const recorder::LaneHeader& lane) {
    const Nanoseconds polled = clock.time(lane.polled);
    return lane.progress % 2 == 1 || (polled != kNoTime && polled + kSecond > now);
  });
}

/// What the members of one NCCL communicator have issued.
struct Issued {
  int size = 0;
  int members_seen = 0;
  std::uint64_t fewest_collectives = ~std::uint64_t{0};
  /// These two are of members that are still using it.
  std::uint64_t most_collectives = 0;
  bool is_in_use = false;
  std::uint64_t sends_less_receives = 0;

  void add(const recorder::CommunicatorEntry& entry, bool in_use) {
    size = entry.size;
    ++members_seen;
    fewest_collectives = std::min(fewest_collectives, entry.collectives);
    if (in_use) most_collectives = std::max(most_collectives, entry.collectives);
    is_in_use = is_in_use || in_use;
    sends_less_receives += entry.sends - entry.receives;
  }

  bool is_unmatched() const {
    return most_collectives > fewest_collectives ||
           (is_in_use && members_seen == size && sends_less_receives != 0);
  }
};

}  // namespace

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
  if (events != 0) variables["NCCL_PROFILER_PLUGIN"] = library.string();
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
         "  - The program made no NCCL, RCCL or MPI call. Gloo and vLLM's own all-reduce kernels make none.\n"
         "  - NCCL is linked statically. Only its profiler plugin then sees it, from NCCL 2.26 or ROCm 7.0.\n"
         "  - MPI or the whole program is linked statically, or the program is set-user-ID.\n"
         "  - A launcher, container or script did not pass on LD_PRELOAD and PACELINE_TRACE_DIR.\n"
         "  - The ranks ran on hosts, or as users, that cannot read the tracer or write to this folder.";
}

LiveProgress probe_progress(const fs::path& folder) {
  LiveProgress progress;
  std::map<std::uint64_t, Issued> issued;
  for (const fs::path& path : files_in(folder)) {
    if (path.extension() != recorder::kFileExtension) continue;
    try {
      const ProcessFile file(path, ProcessFile::Depth::kFront);
      const bool alive = native::is_alive(file.header());
      ++progress.processes;
      for (const recorder::LaneHeader& lane : file.lanes()) progress.count += lane.progress;
      progress.waiting = progress.waiting || (alive && is_in_a_call(file));
      for (const recorder::CommunicatorEntry& entry : file.communicators()) {
        const bool in_use = alive && (entry.flags & recorder::kFreed) == 0;
        progress.waiting = progress.waiting || (in_use && entry.running_channels != 0);
        if (entry.library == recorder::Library::kNccl) issued[entry.identity].add(entry, in_use);
      }
    } catch (const InputError&) {
      // Its header is just being written, or the file is damaged.
      continue;
    }
  }
  progress.waiting = progress.waiting ||
                     std::ranges::any_of(issued, [](const auto& each) { return each.second.is_unmatched(); });
  return progress;
}

}  // namespace paceline::trace
