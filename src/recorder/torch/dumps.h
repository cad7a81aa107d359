#pragma once

#include <sys/prctl.h>

#include <cstdint>
#include <string_view>

#include "recorder/core/lane.h"
#include "recorder/torch/library.h"

// What keeping Gloo's flight recorder and keeping NCCL's have in common. A dump is either up to date or
// absent, because a stale one would blame its rank.
namespace paceline::recorder::torch {

inline constexpr std::int64_t kSecond = 1'000'000'000;

/// FlightRecorder is one of PyTorch's flight recorders, and its file in the trace. It starts as zero bytes.
class FlightRecorder {
 public:
  /// `function` is PyTorch's, in the library at `address`. True once in a process, if all that it takes is
  /// there.
  bool open(const char* function, const void* address);
  bool is_open() const;
  /// Makes the file FOLDER/rank_N.json its own, and removes that of the rank's earlier life.
  void choose_file(const char* folder, int rank);

  /// Passes a dump to `use`, unless PyTorch fails to make one. Without the operations, a dump has only each
  /// group's counts, takes microseconds, and takes no lock.
  template <typename Use>
  void read(bool with_operations, Use use) const {
    ignoring_exceptions([&] {
      const String json = dump_(with_operations, false);
      use(json.text());
      if (json.bytes != json.room) release_(json.bytes);
    });
  }
  /// `more` goes in after the opening brace.
  void write(std::string_view dump, std::string_view more = "") const;
  /// Safe in a signal handler.
  void remove() const;

 private:
  String (*dump_)(bool with_operations, bool only_active);
  void (*release_)(void*);
  int pid_;
  char path_[4096];
};

/// Patience says how long a rank must stand still to be worth a dump. After the first few, only an unusual
/// pause is.
class Patience {
 public:
  bool has_run_out(std::int64_t pause) const { return pause >= limit_; }
  /// For a pause that was worth a dump, and has ended.
  void learn(std::int64_t pause);

 private:
  std::int64_t limit_ = kSecond;
  int dumps_ = 0;
};

/// Runs `look` ten times a second for the rest of the process's life, but never while it forks or exits.
void keep_looking(Callback look);
/// Ends all looks. False when one is still under way after a short wait, since an exit must not hang on it.
bool stop_looking();

/// The thread that does the looks of a `Watch`, which reports the rank's progress in that thread's lane.
template <typename Watch>
void* keep_watch(void*) {
  prctl(PR_SET_NAME, "paceline");
  if (const Lane* lane = current_lane()) {
    Watch watch(*lane->header);
    keep_looking([&] { watch.look(); });
  }
  return nullptr;
}

}  // namespace paceline::recorder::torch
