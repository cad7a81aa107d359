// Needs only src/base, so that a program that runs on each node can be built with it.

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>

#include "recorder/layout.h"
#include "trace/capture.h"

namespace paceline::trace {
namespace {

/// Readers convert each stamp by its own file's clock, whose error would swap stamps that lie closer.
constexpr std::int64_t kNanosecondsBetweenStamps = 100'000;

/// False when the file is no trace of a process that has just gone.
bool stamp(const fs::path& path, std::int64_t time) {
  if (path.extension() != recorder::kFileExtension) return false;
  // Closing a file that was open for writing is itself an event, so look before doing that.
  recorder::Header header;
  const Descriptor reading(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (pread(reading.get(), &header, sizeof(header), 0) != sizeof(header) || header.witnessed_end != 0 ||
      std::memcmp(header.magic, recorder::kMagic, sizeof(header.magic)) != 0 ||
      (header.keeper & recorder::kKeeperDied) == 0) {
    return false;
  }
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
