#include "recorder/sampling/sampler.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/lane.h"
#include "recorder/core/recording.h"
#include "recorder/sampling/modules.h"
#include "recorder/sampling/unwind.h"

namespace paceline::recorder {
namespace {

constexpr std::size_t kMaxFrames = 14 * kFramesInRecord;
constexpr std::size_t kMaxThreads = 1024;
constexpr std::size_t kQueueSize = 4096;

enum class Slot { kFree, kBusy, kReady };

/// A handler may have interrupted its thread's own writing, so it leaves the lane alone and puts its sample
/// here.
struct Sample {
  Slot state;
  int thread;
  std::uint64_t time;
  std::size_t depth;
  std::uint64_t frames[kMaxFrames];
};

struct Timer {
  int thread;
  int id;
  bool seen;
};

struct Sampler {
  std::size_t timer_count;
  Timer timers[kMaxThreads];
  std::size_t next;
  Sample queue[kQueueSize];
} sampler;
ResetOnFork reset_sampler(sampler);

bool start_timer(int thread, int& id) {
  // The kernel's encoding of "this thread's time on a CPU".
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGPROF;
  event.sigev_value.sival_ptr = &sampler;
  event._sigev_un._tid = thread;
  if (syscall(SYS_timer_create, clock, &event, &id) != 0) return false;
  const std::int64_t period = 1'000'000'000 / settings().sample_hz;
  const timespec interval = {period / 1'000'000'000, period % 1'000'000'000};
  const itimerspec times = {interval, interval};
  syscall(SYS_timer_settime, id, 0, &times, nullptr);
  return true;
}

void see_thread(int thread) {
  const std::span timers(sampler.timers, sampler.timer_count);
  if (const auto known = std::ranges::find(timers, thread, &Timer::thread); known != timers.end()) {
    known->seen = true;
  } else if (int id = 0; timers.size() < kMaxThreads && start_timer(thread, id)) {
    sampler.timers[sampler.timer_count++] = {thread, id, true};
  } else if (timers.size() == kMaxThreads || errno != EINVAL) {
    // EINVAL only says that the thread has just ended.
    raise_flag(kLostSamples);
  }
}

void follow_threads() {
  const int folder = open_path("/proc/self/task", O_RDONLY | O_DIRECTORY);
  if (folder < 0) return raise_flag(kLostSamples);
  const int keeper = thread_id();
  alignas(dirent64) char buffer[4096];
  for (long size; (size = syscall(SYS_getdents64, folder, buffer, sizeof(buffer))) > 0;) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + offset);
      const auto thread = static_cast<int>(leading_number(entry->d_name, 0));
      if (thread != 0 && thread != keeper) see_thread(thread);
      offset += entry->d_reclen;
    }
  }
  close_descriptor(folder);
  for (std::size_t index = sampler.timer_count; index-- > 0;) {
    Timer& timer = sampler.timers[index];
    if (!timer.seen) {
      syscall(SYS_timer_delete, timer.id);
      timer = sampler.timers[--sampler.timer_count];
    }
    timer.seen = false;
  }
}

void write_sample(Lane& lane, const Sample& sample) {
  lane.append(
      {.kind = RecordKind::kSample, .begin = sample.time, .count = sample.depth, .peer = sample.thread});
  for (std::size_t first = 0; first < sample.depth; first += kFramesInRecord) {
    Record record = {.kind = RecordKind::kFrames};
    std::memcpy(reinterpret_cast<char*>(&record) + offsetof(Frames, addresses), sample.frames + first,
                sizeof(Frames::addresses));
    lane.append(record);
  }
}

}  // namespace

void tend_sampler() {
  follow_modules();
  follow_threads();
  write_samples();
}

bool take_sample(const siginfo_t& info, const void* context) {
  if (info.si_code != SI_TIMER || info.si_value.sival_ptr != &sampler) return false;
  Sample& sample = sampler.queue[fetch_add(sampler.next, 1) % kQueueSize];
  if (!replace(sample.state, Slot::kFree, Slot::kBusy)) {
    raise_flag(kLostSamples);
    return true;
  }
  sample.thread = thread_id();
  sample.time = ticks();
  sample.depth = unwind(*static_cast<const ucontext_t*>(context), sample.frames);
  store(sample.state, Slot::kReady);
  return true;
}

void write_samples() {
  const std::size_t oldest = load(sampler.next);
  for (std::size_t index = oldest; index < oldest + kQueueSize; ++index) {
    Sample& sample = sampler.queue[index % kQueueSize];
    if (load(sample.state) != Slot::kReady || !replace(sample.state, Slot::kReady, Slot::kBusy)) continue;
    if (Lane* lane = current_lane()) write_sample(*lane, sample);
    store(sample.state, Slot::kFree);
  }
}

}  // namespace paceline::recorder
