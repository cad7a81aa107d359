#include "inspect/thread_tally.h"

#include <algorithm>

namespace paceline::inspect {
namespace {

/// Once the table has so many stacks, new ones are counted together, which bounds a profile's memory.
constexpr std::size_t kMostTalliedStacks = 20'000;
constexpr std::int64_t kCalmNanoseconds = 10'000'000;
constexpr std::size_t kMostRememberedPlaces = 256;
constexpr int kTellingWaits = 5;

/// Compares the parts that both know, and teaches `known` the rest.
bool is_same_state(FrameState& known, const FrameState& now) {
  if (known.empty() || now.empty()) return false;
  known.resize(std::max(known.size(), now.size()));
  for (std::size_t part = 0; part < now.size(); ++part) {
    if (known[part] == 0) known[part] = now[part];
    if (now[part] != 0 && now[part] != known[part]) return false;
  }
  return true;
}

template <typename Key>
std::vector<std::pair<Key, int>> most_frequent_first(const std::map<Key, int>& counts) {
  std::vector<std::pair<Key, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<Key, int>::second);
  return sorted;
}

}  // namespace

void StackTally::count_last() {
  if (!last_) return;
  ++counts_[*last_];
  if (last_holds_gil_) ++gil_samples_;
}

void StackTally::note_advance(const StackSample& sample) {
  if (state_at_place_.size() > kMostRememberedPlaces) state_at_place_.clear();
  int number = 0;
  for (std::size_t depth = sample.states.size(); depth-- > 0 && ++number != advancing_frame_;) {
    FrameState state = sample.states[depth];
    if (state.size() < 2) continue;
    // A Python frame's variables also change in a loop that only polls.
    if (sample.frames[depth].library.empty()) state[1] = 0;
    const auto known = state_at_place_.try_emplace(state[0], state).first;
    if (is_same_state(known->second, state)) continue;
    advancing_frame_ = number;
    return;
  }
}

void StackTally::add(const StackReading& reading, StackTable& table) {
  const auto& [frames, states] = reading.sample;
  valid_for_ = reading.valid_for;
  last_holds_gil_ = reading.holds_gil;
  last_.reset();
  if (!frames.empty()) {
    std::uint64_t key = 0;
    for (const Frame& frame : frames)
      key = hashed(hashed(hashed(key, frame.function), frame.file), static_cast<std::uint64_t>(frame.line));
    if (!ids_.contains(key) && table.stacks().size() < kMostTalliedStacks) ids_[key] = table.stack_id(frames);
    last_ = ids_.contains(key)
                ? ids_[key]
                : table.stack_id(std::vector{Frame{.function = "(other)", .library = frames[0].library}});
  }
  count_last();

  note_advance(reading.sample);
  if (!still_) still_.emplace(states.rbegin(), states.rend());
  std::size_t count = 0;
  while (count < std::min(still_->size(), states.size()) &&
         is_same_state((*still_)[count], states[states.size() - 1 - count]))
    ++count;
  still_->resize(count);
  has_moved_ = has_moved_ || count < states.size();
}

bool StackTally::repeat(const ThreadStatus& status) {
  if (status.is_running() || status.run_mark != valid_for_) return false;
  count_last();
  return true;
}

SeenStacks StackTally::seen() const {
  SeenStacks stacks{.advancing_frame = advancing_frame_};
  int samples = 0;
  for (const auto& [stack, count] : most_frequent_first(counts_)) {
    stacks.seen.push_back({stack, count});
    samples += count;
  }
  // One sample cannot show that anything stayed.
  if (still_ && samples > 1) stacks.still_frames = static_cast<int>(still_->size());
  return stacks;
}

void ThreadTally::add(const ThreadStatus& status) {
  if (!status.is_running() || status.voluntary_switches > last_.voluntary_switches + new_interruptions_)
    calm_since_ = status.cpu_nanoseconds;
  interruptions_ += std::exchange(new_interruptions_, 0);
  last_ = status;
  ++states_[status.state];
  if (status.blocked && status.blocked->system_call >= 0) ++system_calls_[status.blocked->system_call];
}

void ThreadTally::end() {
  if (last_.has_ended()) return;
  last_.state = 'X';
  ++states_[last_.state];
}

/// A running thread may enter a system call at any moment, and a stop would cut short a transfer that waits.
/// So it must have computed for a while without waiting, or be known to wait only where a stop does no harm.
bool ThreadTally::may_interrupt() const {
  if (!last_.is_running()) return false;
  const bool waits_harmlessly = std::ranges::all_of(
      system_calls_, [](const auto& call) { return interruption_of(call.first) == Interruption::kHarmless; });
  const std::int64_t calm = last_.cpu_nanoseconds - calm_since_;
  if (!waits_harmlessly) return calm >= 100 * kCalmNanoseconds;
  int waits = 0;
  for (const auto& [call, count] : system_calls_) waits += count;
  return calm >= kCalmNanoseconds || (native::kIsX86 && waits >= kTellingWaits);
}

StackRequest ThreadTally::request(bool wants_native) {
  if (last_.has_ended()) return {last_};
  // Reading a busy thread slows it a little. One that moves in Python needs neither frequent samples nor a
  // hold.
  const bool wants_python = wants_native || !python_.has_moved();
  return {last_, wants_python && !python_.repeat(last_), wants_native && !native_.repeat(last_),
          may_interrupt() && !python_.has_moved()};
}

void ThreadTally::add(const ThreadReading& reading, StackTable& table) {
  if (reading.python) python_.add(*reading.python, table);
  if (reading.native) native_.add(*reading.native, table);
  if (reading.was_interrupted) ++new_interruptions_;
  if (!reading.note.empty()) note_ = reading.note;
}

ThreadLook ThreadTally::look() const {
  ThreadLook thread{.id = last_.id,
                    .name = last_.name,
                    .cpu_seconds = static_cast<double>(last_.cpu_nanoseconds - first_.cpu_nanoseconds) / 1e9,
                    .wakeups = std::max<std::int64_t>(
                        last_.voluntary_switches - first_.voluntary_switches - interruptions_, 0),
                    .gil_samples = python_.gil_samples(),
                    .python = python_.seen(),
                    .native = native_.seen()};
  for (const auto& [state, count] : most_frequent_first(states_)) thread.states += state;
  if (!system_calls_.empty() && !thread.states.starts_with('R'))
    thread.system_call = system_call_name(most_frequent_first(system_calls_).front().first);
  if (last_.has_ended()) thread.python.still_frames = thread.native.still_frames = 0;
  return thread;
}

}  // namespace paceline::inspect
