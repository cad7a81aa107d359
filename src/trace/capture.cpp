#include "trace/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>

#include "base/errors.h"
#include "base/unicode.h"
#include "recorder/layout.h"
#include "recorder/variables.h"
#include "trace/live/process_file.h"

namespace paceline::trace {
namespace {

/// Readers convert each stamp by its own file's clock, whose error would swap stamps that lie closer.
constexpr std::int64_t kNanosecondsBetweenStamps = 100'000;

/// False when the file is no trace of a process that has just gone.
bool stamp(const fs::path& path, std::int64_t time) {
  if (path.extension() != recorder::kFileExtension) return false;
  // Closing a file that was open for writing is itself an event, so look before doing that.
  const std::optional<recorder::Header> header = native::peek_header(path);
  if (!header || header->witnessed_end != 0 ||
      (header->heartbeat_thread & recorder::kHeartbeatThreadDied) == 0)
    return false;
  const Descriptor writing(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return pwrite(writing.get(), &time, sizeof(time), offsetof(recorder::Header, witnessed_end)) > 0;
}

/// A recorder holds its file open until its process is gone, and the kernel queues those closes in order. So
/// the order is right even when this thread is late.
void watch(const fs::path& folder, int events, int stop) {
  alignas(inotify_event) std::array<char, 65536> buffer;
  std::int64_t time = 0;
  for (;;) {
    std::array<pollfd, 2> sources = {{{events, POLLIN, 0}, {stop, POLLIN, 0}}};
    if (poll(sources.data(), sources.size(), -1) < 0 && errno != EINTR) return;
    const ssize_t size = read(events, buffer.data(), buffer.size());
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    time = std::max(time, now.count());
    for (ssize_t offset = 0; offset < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + offset);
      if (event->len > 0 && stamp(folder / event->name, time)) time += kNanosecondsBetweenStamps;
      offset += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
    }
    if (size <= 0 && sources[1].revents != 0) return;
  }
}

}  // namespace

CaptureVariables capture_variables(const TraceSettings& settings, const fs::path& folder,
                                   const fs::path& library) {
  if (library.string().find_first_of(" :") != std::string::npos) {
    throw RunError("cannot preload " + printable(library.string()) +
                   ", since LD_PRELOAD takes no path with a space or a colon; install Paceline elsewhere, or "
                   "set XDG_CACHE_HOME to a plain path");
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

EndWitness::EndWitness(const fs::path& folder) : stop_(make_pipe()) {
  Descriptor events(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!events.is_open() || inotify_add_watch(events.get(), folder.c_str(), IN_CLOSE_WRITE) < 0) return;
  // The thread inherits this mask, and so leaves all signals to its owner.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread(
      [folder, queue = std::move(events), stop = stop_.read.get()] { watch(folder, queue.get(), stop); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

EndWitness::~EndWitness() {
  // A byte rather than a close, since a child that has yet to exec holds the pipe too.
  [[maybe_unused]] const ssize_t written = write(stop_.write.get(), "", 1);
  if (thread_.joinable()) thread_.join();
}

}  // namespace paceline::trace
