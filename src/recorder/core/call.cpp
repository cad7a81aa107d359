#include "recorder/core/call.h"

namespace paceline::recorder {
namespace {

constexpr std::size_t kMaxExactRows = kHashedTotals / 2;
constexpr std::size_t kReach = 32;
static_assert(2 * kFunctionCount <= kRestTotals);

TotalRow* probe(Lane& lane, TotalKey key, std::uint64_t size, bool may_add) {
  for (std::size_t step = 0; step < kReach; ++step) {
    TotalRow& row = lane.state->totals[(home_row(key, size) + step) % kHashedTotals];
    if (std::bit_cast<std::uint64_t>(row.key) == std::bit_cast<std::uint64_t>(key) && row.size == size)
      return &row;
    if (row.key.flags != 0) continue;
    if (!may_add) return nullptr;
    row.size = size;
    row.key = key;
    lane.hashed_totals += 1;
    return &row;
  }
  return nullptr;
}

}  // namespace

Lane* enter_slowly(std::uintptr_t frame) {
  Lane* lane = current_lane();
  if (lane == nullptr || lane->frame == 0) return lane;
  if (frame < lane->frame) return nullptr;
  // The stack is back above the open call, so that one was left without returning.
  if (Record* open = lane->open_record;
      open != nullptr && open->kind == RecordKind::kCall && open->end == 0) {
    open->result = kAbandoned;
    store(open->end, ticks());
  }
  lane->header->awaited = 0;
  lane->header->progress += lane->header->progress % 2;
  return lane;
}

void note_poll(Lane& lane, Function function, std::uint64_t begin) {
  lane.header->polled = begin;
  if (Record* last = lane.last(); last != nullptr && last->kind == RecordKind::kPolls) {
    last->count += 1;
    last->end = begin;
    return;
  }
  lane.append({.kind = RecordKind::kPolls, .function = function, .begin = begin, .end = begin, .count = 1});
}

TotalRow& find_or_add_row(Lane& lane, TotalKey key, std::uint64_t size) {
  if (TotalRow* row = probe(lane, key, size, lane.hashed_totals < kMaxExactRows)) return *row;
  key.flags |= kTotalRange;
  if (TotalRow* row = probe(lane, key, std::bit_width(size), true)) return *row;
  const std::size_t index =
      2 * static_cast<std::size_t>(key.function) + ((key.flags & kReceives) != 0 ? 1 : 0);
  TotalRow& row = lane.state->totals[kHashedTotals + index];
  row.key = {.function = key.function,
             .flags = static_cast<std::uint8_t>((key.flags & ~kTotalRange) | kTotalRest)};
  return row;
}

}  // namespace paceline::recorder
