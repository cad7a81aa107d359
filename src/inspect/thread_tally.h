#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/process_reader.h"

// This header sums up the samples of one thread.
namespace paceline::inspect {

/// A StackTally counts a thread's Python stacks, or its native ones.
class StackTally {
 public:
  void add(const StackReading& reading, StackTable& table);
  /// Counts the last stack again if the thread has not run since, and says whether it did.
  bool repeat(const ThreadStatus& status);

  int gil_samples() const { return gil_samples_; }
  SeenStacks seen() const;
  /// Some frame has changed its place or its state.
  bool has_moved() const { return has_moved_; }

 private:
  void count_last();
  void note_advance(const StackSample& sample);

  /// The stacks that it has had, by their hash.
  std::map<std::uint64_t, StackId> ids_;
  std::map<StackId, int> counts_;
  int gil_samples_ = 0;
  std::optional<StackId> last_;
  bool last_holds_gil_ = false;
  bool has_moved_ = false;
  /// The state that a frame first had at each place.
  std::map<std::uint64_t, FrameState> state_at_place_;
  int advancing_frame_ = 0;
  std::string valid_for_;
  /// The states of the frames that have not moved, outermost first.
  std::optional<std::vector<FrameState>> still_;
};

/// A ThreadTally is all that is kept of a thread between samples.
class ThreadTally {
 public:
  explicit ThreadTally(const ThreadStatus& status)
      : first_(status), last_(status), calm_since_(status.cpu_nanoseconds) {}

  const ThreadStatus& status() const { return last_; }
  void add(const ThreadStatus& status);
  /// Notes that the thread is gone.
  void end();
  /// Counts again the stacks that cannot have changed, and asks for the others.
  StackRequest request(bool wants_native);
  void add(const ThreadReading& reading, StackTable& table);

  ThreadLook look() const;
  /// Why it has no native stack, or nothing.
  std::string note() const { return native_.seen().seen.empty() ? note_ : ""; }

 private:
  bool may_interrupt() const;

  ThreadStatus first_;
  ThreadStatus last_;
  std::map<char, int> states_;
  std::map<int, int> system_calls_;
  /// Our own stops, up to the last status and since.
  std::int64_t interruptions_ = 0;
  std::int64_t new_interruptions_ = 0;
  /// Its CPU time when it was last found to have waited.
  std::int64_t calm_since_;
  StackTally python_;
  StackTally native_;
  std::string note_;
};

}  // namespace paceline::inspect
