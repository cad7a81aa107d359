#include "recorder/core/keeper.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/guard.h"
#include "recorder/core/lane.h"
#include "recorder/core/posture.h"
#include "recorder/core/recording.h"
#include "recorder/sampling/sampler.h"

namespace paceline::recorder {
namespace {

constexpr std::int64_t kShortNap = 2'000'000;
static_assert(kKeeperDied == FUTEX_OWNER_DIED);

bool keeper_is_up;
ResetOnFork reset_keeper(keeper_is_up);

/// The kernel marks each robust futex that a thread holds when it dies. Holding one in the header therefore
/// puts even a SIGKILL on record.
void ask_kernel_to_note_death() {
  static robust_list_head head;
  static robust_list held;
  held.next = &head.list;
  head.list.next = &held;
  head.futex_offset = reinterpret_cast<char*>(&header().keeper) - reinterpret_cast<char*>(&held);
  if (syscall(SYS_set_robust_list, &head, sizeof(head)) == 0) store(header().keeper, thread_id());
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

void* keep(void*) {
  prctl(PR_SET_NAME, "paceline");
  ask_kernel_to_note_death();
  std::int64_t last_beat = beat();
  const bool samples = settings().sample_hz > 0;
  if (samples) tend_sampler();
  store(keeper_is_up, true);

  std::int64_t nap = kShortNap;
  for (std::uint64_t round = 1;;) {
    sleep_nanoseconds(nap);
    // Naps are short only while a lane is filling fast.
    nap = tend_lanes() ? kShortNap : std::min(2 * nap, kHeartbeatNanoseconds);
    const std::int64_t now = beat();
    if (now - last_beat < kHeartbeatNanoseconds) continue;
    last_beat = now;
    if (samples) tend_sampler();
    std::ranges::for_each(all_lanes(), look_at_posture);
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

void start_keeper() {
  const bool started = start_thread(keep);
  constexpr int kMostNaps = 2000;
  for (int naps = 0; started && !load(keeper_is_up) && naps < kMostNaps; ++naps) sleep_nanoseconds(100'000);
}

}  // namespace paceline::recorder
