#include "recorder/core/posture.h"

#include <sys/syscall.h>

#include <utility>

#include "recorder/core/file.h"
#include "recorder/core/system.h"

namespace paceline::recorder {
namespace {

struct Background {
  int unfinished;
  int waiters;
  /// The thread that issued the latest.
  int thread;
  std::uint64_t issued;
  std::uint64_t issued_at_last_look;
} background;
ResetOnFork reset_background(background);

constexpr std::int64_t kRunning = -2;
constexpr std::int64_t kUnknown = -1;

std::int64_t system_call_of(int thread) {
  Text path;
  path << "/proc/self/task/" << thread << "/syscall";
  char buffer[32];
  const std::string_view state = read_small_file(path.c_str(), buffer);
  return state.starts_with("running") ? kRunning : leading_number(state, kUnknown);
}

/// CUDA waits for a GPU by spinning, and HIP by spinning or in its driver's ioctl.
bool may_wait_for_gpu(int thread) {
  const std::int64_t call = system_call_of(thread);
  return call == kRunning || call == SYS_ioctl;
}

}  // namespace

void look_at_posture(Lane& lane) {
  if (!load(lane.queues_gpu_work)) return;
  LaneHeader& header = *lane.header;
  const std::uint64_t progress = load(header.progress);
  const bool stands_still = std::exchange(lane.progress_at_last_look, progress) == progress;
  header.busy_looks = stands_still ? header.busy_looks << 1 | (may_wait_for_gpu(header.thread) ? 1 : 0) : 0;
}

void begin_background_work(const Lane& issuer) {
  store(background.thread, static_cast<int>(issuer.header->thread));
  fetch_add(background.issued, 1);
  fetch_add(background.unfinished, 1);
}

void end_background_work() { fetch_add(background.unfinished, -1); }

void count_waiter(int change) { fetch_add(background.waiters, change); }

void look_beside_background_work() {
  const std::uint64_t issued = load(background.issued);
  if (std::exchange(background.issued_at_last_look, issued) != issued) {
    header().away_looks = header().is_in_no_wait = 0;
    return;
  }
  // The last look stands when the work ends, since what a program does after a time-out says nothing.
  if (load(background.unfinished) <= 0) return;
  header().is_in_no_wait = load(background.waiters) == 0 ? 1 : 0;
  const std::int64_t call = header().is_in_no_wait != 0 ? system_call_of(load(background.thread)) : kUnknown;
  header().away_looks = header().away_looks << 1 | (call != kUnknown && call != SYS_futex ? 1 : 0);
}

}  // namespace paceline::recorder
