#pragma once

#include <bit>
#include <cstdint>

#include "recorder/core/clock.h"
#include "recorder/core/lane.h"

// The hot path: two readings of the clock, one record and one row of totals, all in the thread's own lane.
namespace paceline::recorder {

inline TotalKey total_key(const Record& record, std::uint32_t members) {
  const auto flags =
      static_cast<std::uint8_t>(kTotalUsed | (record.flags & (kUneven | kRequest | kReceives)));
  return {.function = record.function, .flags = flags, .members = members};
}

inline std::size_t home_row(TotalKey key, std::uint64_t size) {
  return (std::bit_cast<std::uint64_t>(key) * kGoldenRatio + size) * kGoldenRatio >>
         (64 - std::bit_width(kHashedTotals - 1));
}

/// When the lane has seen too many sizes it gives a coarser row, so that sums stay exact.
TotalRow& find_or_add_row(Lane& lane, TotalKey key, std::uint64_t size);

[[gnu::always_inline]] inline TotalRow& total_row(Lane& lane, TotalKey key, std::uint64_t size) {
  TotalRow& row = lane.state->totals[home_row(key, size)];
  if (std::bit_cast<std::uint64_t>(row.key) == std::bit_cast<std::uint64_t>(key) && row.size == size)
      [[likely]]
    return row;
  return find_or_add_row(lane, key, size);
}

/// `calls` is 1, or -1 to take a call back.
[[gnu::always_inline]] inline void add_to(TotalRow& row, std::int64_t calls, std::uint64_t bytes,
                                          Traffic traffic) {
  row.calls += calls;
  row.bytes += calls * bytes;
  row.sent += calls * traffic.sent;
  row.received += calls * traffic.received;
}

/// For a thread with no lane yet, or one that is inside a traced call already.
Lane* enter_slowly(std::uintptr_t frame);

/// Null when the call is not to be recorded: libraries call their own public functions, and only the
/// outermost call is the program's.
[[gnu::always_inline]] inline Lane* enter(std::uintptr_t frame) {
  Lane* lane = this_lane;
  if (lane == nullptr || lane->frame != 0) [[unlikely]] {
    lane = enter_slowly(frame);
    if (lane == nullptr) return nullptr;
  }
  lane->frame = frame;
  return lane;
}

[[gnu::always_inline]] inline Record call_record(Function function, std::uint16_t communicator = 0) {
  return {.kind = RecordKind::kCall,
          .function = function,
          .communicator = communicator,
          .sequence = kUnnumbered,
          .peer = -1,
          .tag = -1};
}

/// Writes the call as open, so that it is in the file whatever happens inside.
[[gnu::always_inline]] inline Record* open_call(Lane& lane, Record& record) {
  record.begin = ticks();
  lane.header->progress |= 1;
  return lane.open_record = lane.append(record);
}

/// False when so much was written during the call that the ring has reused its slot.
[[gnu::always_inline]] inline bool still_holds(const Record& slot, const Record& record) {
  return slot.begin == record.begin && slot.kind == RecordKind::kCall;
}

[[gnu::always_inline]] inline void close_call(Lane& lane, Record& slot, Record& record, std::uint8_t result) {
  record.end = ticks();
  record.result = result;
  if (still_holds(slot, record)) [[likely]] {
    slot.result = result;
    store(slot.end, record.end);
  } else {
    lane.append(record);
  }
  lane.open_record = nullptr;
  lane.header->progress = (lane.header->progress | 1) + 1;
}

/// Adds a call that has returned to the totals. Failed calls moved nothing, so they are only in the records.
[[gnu::always_inline]] inline void add_total(Lane& lane, const Record& record, int members, Traffic traffic) {
  if (record.result != 0 || (record.flags & kVoid) != 0) [[unlikely]]
    return;
  TotalRow& row = total_row(lane, total_key(record, members), record.bytes);
  add_to(row, 1, record.bytes, traffic);
  // A request's time runs until it is seen done.
  if ((record.flags & kRequest) == 0) row.ticks += record.end - record.begin;
}

/// For a call that is worth a record only once its outcome is known. Its `begin` is set.
inline void append_returned(Lane& lane, Record& record, std::uint8_t result) {
  record.end = ticks();
  record.result = result;
  lane.append(record);
  lane.header->progress += 2;
}

/// Notes a test or probe that found nothing. Many in a row take one record, and none counts as progress.
void note_poll(Lane& lane, Function function, std::uint64_t begin);

/// Visit lasts while a thread is inside one wrapper, and records the call.
class Visit {
 public:
  [[gnu::always_inline]] explicit Visit(bool wanted = true)
      : lane_(wanted ? enter(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0))) : nullptr) {}
  Visit(const Visit&) = delete;
  [[gnu::always_inline]] ~Visit() {
    if (lane_ != nullptr) lane_->frame = 0;
  }

  explicit operator bool() const { return lane_ != nullptr; }
  Lane& lane() const { return *lane_; }

  /// Marks the call that `run` records next as one in which the library may connect to its peers.
  void expect_connecting() const { lane_->header->connecting_at = lane_->header->progress | 1; }

  /// Records `real`, which returns the library's result. `classify` makes that fit a record.
  template <typename Real, typename Classify>
  [[gnu::always_inline]] int run(Record& record, Real real, Classify classify) {
    slot_ = open_call(*lane_, record);
    const int result = real();
    close_call(*lane_, *slot_, record, classify(result));
    return result;
  }

  /// Stores what was learnt only after `run`.
  void amend(const Record& record) const {
    if (still_holds(*slot_, record)) copy_fields(record, *slot_);
  }

 private:
  Lane* lane_;
  Record* slot_ = nullptr;
};

}  // namespace paceline::recorder
