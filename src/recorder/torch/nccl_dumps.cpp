// Where NCCL's own events do not show what a GPU has finished, PyTorch's watchdog still does. While it finds
// work unfinished and nothing moves, a thread counts the rank as waiting, and keeps each group's counts from
// the flight recorder in FOLDER/nccl/rank_N.json. Many releases leave that recorder off, so the file also
// says whether the watchdog saw the work start.
//
// The recorder's entries are left out on purpose. To list them PyTorch queries their GPU events under its
// lock, even events that were captured into a graph or have been freed, and on ROCm any query from another
// thread spoils a capture. The counts take no GPU call, no lock of the recorder's and no GIL.

#include "recorder/core/clock.h"
#include "recorder/core/communicators.h"
#include "recorder/core/file.h"
#include "recorder/core/heartbeat.h"
#include "recorder/core/lane.h"
#include "recorder/torch/dumps.h"
#include "recorder/variables.h"

#define PACELINE_IS_COMPLETED "_ZN4c10d16ProcessGroupNCCL8WorkNCCL11isCompletedEv"
#define PACELINE_IS_STARTED "_ZN4c10d16ProcessGroupNCCL8WorkNCCL9isStartedEv"

namespace paceline::recorder::torch {
namespace {

/// The watchdog asks about each piece of unfinished work ten times a second, unless it has given up.
constexpr std::int64_t kWatchdogSilence = 2 * kSecond;
constexpr std::int64_t kRefresh = kSecond / 2;

/// Watchdog holds what PyTorch's watchdog has been told about NCCL's work.
struct Watchdog {
  bool was_seen;
  /// The answers that it has had.
  std::uint64_t finished;
  std::uint64_t unfinished;
  /// Those of `unfinished` that did not follow the answer that the work had not started.
  std::uint64_t under_way;
  /// Work counts as started only with TORCH_NCCL_ENABLE_TIMING=1.
  bool has_seen_a_start;
  FlightRecorder flight_recorder;
} watchdog;
ResetOnFork reset_watchdog(watchdog);

/// The watchdog asks whether work has started, unless it knows, just before it asks whether it has finished.
[[gnu::tls_model("initial-exec")]] thread_local const void* unstarted_work = nullptr;

template <typename Visit>
void for_each_nccl_communicator(Visit visit) {
  for (std::uint64_t number = 1; const Communicator* each = communicator_numbered(number); ++number) {
    if (each->entry->library == Library::kNccl) visit(*each->entry);
  }
}

/// Where no launcher has numbered the ranks, the reader takes those of the largest communicator.
int own_rank() {
  int rank = header().world_rank;
  int size = header().world_size;
  for_each_nccl_communicator([&](const CommunicatorEntry& entry) {
    if (entry.size <= size) return;
    rank = entry.rank;
    size = entry.size;
  });
  return rank;
}

/// Watch counts the rank as waiting, and keeps its dump, while that work stays unfinished.
class Watch {
 public:
  explicit Watch(LaneHeader& lane) : lane_(lane) {}

  void look() {
    const std::int64_t now = anchor_now().monotonic;
    const std::uint64_t unfinished = load(watchdog.unfinished);
    const bool is_pending = unfinished != unfinished_;
    unfinished_ = unfinished;
    if (is_pending) pending_at_ = now;

    std::uint64_t moves = load(watchdog.finished);
    for_each_nccl_communicator(
        [&](const CommunicatorEntry& entry) { moves += entry.collectives + entry.sends + entry.receives; });
    if (moves != moves_) {
      moves_ = moves;
      moved(now);
    } else if (is_pending) {
      lane_.progress |= 1;
      if (patience_.has_run_out(now - moved_at_) && now - read_at_ >= kRefresh) refresh_dump(now);
    } else if (now - pending_at_ > kWatchdogSilence) {
      // The dump stays, since after a time-out it is what explains the abort.
      lane_.progress += lane_.progress % 2;
    }
  }

 private:
  void moved(std::int64_t now) {
    if (written_ != 0) {
      watchdog.flight_recorder.remove();
      patience_.learn(now - moved_at_);
    }
    written_ = 0;
    under_way_ = load(watchdog.under_way);
    moved_at_ = now;
    lane_.progress = (lane_.progress | 1) + 1;
  }

  /// Work may start long after it was queued, and a dump that missed that would blame its rank.
  void refresh_dump(std::int64_t now) {
    read_at_ = now;
    if (own_rank() < 0) return;
    const char* stage = load(watchdog.under_way) != under_way_ ? kStartedStage : kNoneStartedStage;
    if (!load(watchdog.has_seen_a_start)) stage = "unknown";
    watchdog.flight_recorder.read(false, [&](std::string_view dump) {
      if (mix(hash_of(dump), hash_of(stage)) == written_) return;
      written_ = mix(hash_of(dump), hash_of(stage));
      Text own_key;
      own_key << "\"" << kStageKey << "\":\"" << stage << "\",";
      watchdog.flight_recorder.choose_file(kNcclDumpFolder, own_rank());
      watchdog.flight_recorder.write(dump, own_key.view());
    });
  }

  LaneHeader& lane_;
  std::uint64_t moves_ = 0;
  std::uint64_t unfinished_ = 0;
  std::uint64_t under_way_ = 0;
  /// The hash of the dump that is in the file, or 0.
  std::uint64_t written_ = 0;
  std::int64_t moved_at_ = anchor_now().monotonic;
  std::int64_t pending_at_ = 0;
  std::int64_t read_at_ = 0;
  Patience patience_;
};

}  // namespace

/// c10d::ProcessGroupNCCL::WorkNCCL::isStarted.
PACELINE_EXPORT bool is_nccl_work_started(void* work) __asm__(PACELINE_IS_STARTED);
bool is_nccl_work_started(void* work) {
  const bool is_started = PACELINE_ORIGINAL(is_nccl_work_started, PACELINE_IS_STARTED)(work);
  if (is_started) store(watchdog.has_seen_a_start, true);
  unstarted_work = is_started ? nullptr : work;
  return is_started;
}

/// c10d::ProcessGroupNCCL::WorkNCCL::isCompleted.
PACELINE_EXPORT bool is_nccl_work_completed(void* work) __asm__(PACELINE_IS_COMPLETED);
bool is_nccl_work_completed(void* work) {
  const auto real = PACELINE_ORIGINAL(is_nccl_work_completed, PACELINE_IS_COMPLETED);
  if (!load(watchdog.was_seen) && replace(watchdog.was_seen, false, true) &&
      watchdog.flight_recorder.open("_ZN4c10d20dump_nccl_trace_jsonB5cxx11Ebb",
                                    reinterpret_cast<void*>(real))) {
    start_thread(keep_watch<Watch>);
  }
  const bool is_completed = real(work);
  if (!is_completed && unstarted_work != work) fetch_add(watchdog.under_way, 1);
  unstarted_work = nullptr;
  fetch_add(is_completed ? watchdog.finished : watchdog.unfinished, 1);
  return is_completed;
}

}  // namespace paceline::recorder::torch
