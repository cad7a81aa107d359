#include "recorder/torch/dumps.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "recorder/core/recording.h"
#include "recorder/layout.h"

namespace paceline::recorder::torch {
namespace {

constexpr int kEagerDumps = 8;
constexpr std::int64_t kMostPatience = 60 * kSecond;

/// Looks keeps the watching threads apart from a fork or an exit. Each side raises its own count before it
/// reads the other's, so they cannot both go ahead.
struct Looks {
  std::atomic<int> under_way;
  std::atomic<int> holds;
} looks;
ResetOnFork reset_looks(looks);

bool write_at(int fd, std::string_view bytes, long offset) {
  return syscall(SYS_pwrite64, fd, bytes.data(), bytes.size(), offset) == static_cast<long>(bytes.size());
}

}  // namespace

bool FlightRecorder::open(const char* function, const void* address) {
  const KeepErrno keep;
  if (!ensure_recording() || !replace(pid_, 0, getpid())) return false;
  dump_ = reinterpret_cast<decltype(dump_)>(symbol_seen_from(address, function));
  release_ = reinterpret_cast<decltype(release_)>(real_function("_ZdlPv", nullptr, address));
  if (dump_ == nullptr || release_ == nullptr || !borrow_cxx_runtime(address)) {
    store(pid_, -1);
    return false;
  }
  // A child would inherit PyTorch's locks as a look left them, and an exit destroys what a look reads.
  static bool handlers_are_set = false;
  if (replace(handlers_are_set, false, true)) {
    pthread_atfork([] { stop_looking(); }, [] { --looks.holds; }, nullptr);
    on_exit([](int, void*) { stop_looking(); }, nullptr);
  }
  return true;
}

bool FlightRecorder::is_open() const { return load(pid_) == getpid(); }

void FlightRecorder::choose_file(const char* folder, int rank) {
  Text path;
  path << trace_folder() << "/" << folder;
  syscall(SYS_mkdirat, AT_FDCWD, path.c_str(), 0777);
  path << "/rank_" << rank << ".json";
  copy_text(path_, path.view());
  remove();
}

void FlightRecorder::write(std::string_view dump, std::string_view more) const {
  remove();
  const int fd = dump.empty() ? -1 : open_path(path_, O_WRONLY | O_CREAT | O_EXCL);
  if (fd < 0) return;
  // The opening brace comes last, so that nobody takes a part for a dump.
  dump.remove_prefix(1);
  if (!write_at(fd, more, 1) || !write_at(fd, dump, 1 + std::ssize(more)) || !write_at(fd, "{", 0)) remove();
  close_descriptor(fd);
}

void FlightRecorder::remove() const { syscall(SYS_unlinkat, AT_FDCWD, path_, 0); }

void Patience::learn(std::int64_t pause) {
  if (++dumps_ >= kEagerDumps) limit_ = std::min(2 * pause, kMostPatience);
}

void keep_looking(Callback look) {
  // A program may end by letting its main thread go.
  for (; own_status().state != 'Z'; sleep_nanoseconds(kHeartbeatNanoseconds)) {
    ++looks.under_way;
    if (looks.holds == 0) look.run(look.context);
    --looks.under_way;
  }
}

bool stop_looking() {
  const KeepErrno keep;
  ++looks.holds;
  constexpr int kMostNaps = 2000;
  for (int naps = 0; looks.under_way != 0 && naps < kMostNaps; ++naps) sleep_nanoseconds(1'000'000);
  return looks.under_way == 0;
}

}  // namespace paceline::recorder::torch
