#include "recorder/core/call.h"

namespace paceline::recorder {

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

}  // namespace paceline::recorder
