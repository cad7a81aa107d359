
#include "recorder/core/heartbeat.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/recording.h"
#include "recorder/core/signals.h"
#include "recorder/core/system.h"
#include "recorder/sampling/sampler.h"

namespace paceline::recorder {
namespace {

constexpr std::int64_t kShortNap = 2'000'000;
static_assert(kHeartbeatThreadDied == FUTEX_OWNER_DIED);

bool heartbeat_is_up;
ResetOnFork reset_heartbeat(heartbeat_is_up);

/// The kernel marks each robust futex that a thread holds when it dies. Holding one in the header therefore
/// puts even a SIGKILL on record.
void ask_kernel_to_note_death() {
  static robust_list_head head;
  static robust_list held;
  held.next = &head.list;
  head.list.next = &held;
  head.futex_offset = reinterpret_cast<char*>(&header().heartbeat_thread) - reinterpret_cast<char*>(&held);
  if (syscall(SYS_set_robust_list, &head, sizeof(head)) == 0) store(header().heartbeat_thread, thread_id());
}

std::int64_t beat() {
  const Anchor now = anchor_now();
  const std::uint64_t next = header().heartbeats + 1;
  header().heartbeat[next % 2] = now;
  store(header().heartbeats, next);
  return now.monotonic;
}

/// A program may end by letting its last thread go, and must not be kept alive by this one.
bool is_last_thread() {
  const ProcessStatus status = own_status();
  return status.state == 'Z' && status.threads <= 2;
}

/// Background counts the work on a library's own threads, and the program's threads that wait for it.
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

/// Notes whether a thread that queues work for a GPU, and has made no call since the last heartbeat, is busy
/// as one is that waits for its GPU.
void look_for_gpu_wait(Lane& lane) {
  if (!load(lane.queues_gpu_work)) return;
  LaneHeader& header = *lane.header;
  const std::uint64_t progress = load(header.progress);
  const bool stands_still = std::exchange(lane.progress_at_last_look, progress) == progress;
  header.busy_looks = stands_still ? header.busy_looks << 1 | (may_wait_for_gpu(header.thread) ? 1 : 0) : 0;
}

/// Notes whether the program waits for a library's background work, or has gone on to other things.
void look_beside_background_work() {
  const std::uint64_t issued = load(background.issued);
  if (std::exchange(background.issued_at_last_look, issued) != issued) {
    header().away_looks = header().is_in_no_wait = 0;
    return;
  }
  // The last sample stays when the work ends, since what a program does after a time-out says nothing.
  if (load(background.unfinished) <= 0) return;
  header().is_in_no_wait = load(background.waiters) == 0 ? 1 : 0;
  const std::int64_t call = header().is_in_no_wait != 0 ? system_call_of(load(background.thread)) : kUnknown;
  header().away_looks = header().away_looks << 1 | (call != kUnknown && call != SYS_futex ? 1 : 0);
}

void* run_heartbeat(void*) {
  prctl(PR_SET_NAME, "paceline");
  ask_kernel_to_note_death();
  std::int64_t last_beat = beat();
  const bool samples = settings().sample_hz > 0;
  if (samples) tend_sampler();
  store(heartbeat_is_up, true);

  std::int64_t nap = kShortNap;
  for (std::uint64_t round = 1;;) {
    sleep_nanoseconds(nap);
    // Naps are short only while a lane is filling fast.
    nap = tend_lanes() ? kShortNap : std::min(2 * nap, kHeartbeatNanoseconds);
    const std::int64_t now = beat();
    if (now - last_beat < kHeartbeatNanoseconds) continue;
    last_beat = now;
    if (samples) tend_sampler();
    std::ranges::for_each(all_lanes(), look_for_gpu_wait);
    look_beside_background_work();
    if (++round % 10 == 0 && is_last_thread()) return nullptr;
  }
}

}  // namespace

bool start_thread(void* (*run)(void*)) {
  // The thread inherits this mask, so that it never takes a signal that is meant for the program.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  change_mask(SIG_SETMASK, &all, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  const bool started = pthread_create(&thread, &attributes, run, nullptr) == 0;
  pthread_attr_destroy(&attributes);
  change_mask(SIG_SETMASK, &before, nullptr);
  return started;
}

void start_heartbeat() {
  const bool started = start_thread(run_heartbeat);
  constexpr int kMostNaps = 2000;
  for (int naps = 0; started && !load(heartbeat_is_up) && naps < kMostNaps; ++naps)
    sleep_nanoseconds(100'000);
}

void begin_background_work(const Lane& issuer) {
  store(background.thread, static_cast<int>(issuer.header->thread));
  fetch_add(background.issued, 1);
  fetch_add(background.unfinished, 1);
}

void end_background_work() { fetch_add(background.unfinished, -1); }

void count_waiter(int change) { fetch_add(background.waiters, change); }

}  // namespace paceline::recorder
