#pragma once

#include <bit>
#include <cstdint>

#include "recorder/core/lane.h"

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

}  // namespace paceline::recorder
