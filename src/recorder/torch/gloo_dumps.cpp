#include "recorder/torch/gloo_dumps.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/keeper.h"
#include "recorder/core/lane.h"
#include "recorder/torch/dumps.h"
#include "recorder/torch/gloo.h"
#include "recorder/variables.h"

namespace paceline::recorder::torch {
namespace {

FlightRecorder flight_recorder;
ResetOnFork reset_flight_recorder(flight_recorder);

/// Returns whether a collective is unfinished.
bool write_dump() {
  bool is_unfinished = false;
  flight_recorder.remove();
  flight_recorder.read(true, [&](std::string_view dump) {
    flight_recorder.write(dump);
    constexpr std::string_view kUnfinished = "\"retired\":false";
    is_unfinished = memmem(dump.data(), dump.size(), kUnfinished.data(), kUnfinished.size()) != nullptr;
  });
  return is_unfinished;
}

class Watch {
 public:
  explicit Watch(LaneHeader& lane) : lane_(lane) {}

  void look() {
    const std::int64_t now = anchor_now().monotonic;
    std::uint64_t counts = gloo_moves();
    if (!records_gloo_calls())
      flight_recorder.read(false, [&](std::string_view dump) { counts = hash_of(dump); });
    if (counts != counts_) {
      counts_ = counts;
      moved(now);
    } else if (!is_still_ && patience_.has_run_out(now - moved_at_)) {
      is_still_ = has_dump_ = true;
      was_unfinished_ = write_dump();
      // Recorded calls tell better whether the rank waits.
      if (was_unfinished_ && !records_gloo_calls()) lane_.progress |= 1;
    }
  }

 private:
  void moved(std::int64_t now) {
    if (is_still_) patience_.learn(now - moved_at_);
    // A wait that ends may have timed out, and then the rank is about to be killed.
    const bool was_waiting = std::exchange(was_unfinished_, false);
    if (was_waiting) {
      write_dump();
    } else if (has_dump_) {
      flight_recorder.remove();
    }
    has_dump_ = was_waiting;
    is_still_ = false;
    moved_at_ = now;
    lane_.progress = (lane_.progress | 1) + 1;
  }

  LaneHeader& lane_;
  std::uint64_t counts_ = 0;
  std::int64_t moved_at_ = anchor_now().monotonic;
  Patience patience_;
  bool is_still_ = false;
  bool has_dump_ = false;
  bool was_unfinished_ = false;
};

void at_exit(int, void*) {
  // Beside NCCL's or MPI's calls, the dump would not be read.
  if (flight_recorder.is_open() && has_only_gloo_groups() && stop_looking()) write_dump();
}

}  // namespace

void keep_gloo_dumps(int rank, const void* address) {
  if (!flight_recorder.open("_ZN4c10d18dump_fr_trace_jsonB5cxx11Ebb", address)) return;
  flight_recorder.choose_file(kGlooDumpFolder, header().world_rank >= 0 ? header().world_rank : rank);
  static bool handler_is_set = false;
  if (replace(handler_is_set, false, true)) on_exit(at_exit, nullptr);
  start_thread(keep_watch<Watch>);
}

void drop_gloo_dump() {
  if (flight_recorder.is_open()) flight_recorder.remove();
}

}  // namespace paceline::recorder::torch
