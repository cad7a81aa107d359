#pragma once

#include <cstdint>
#include <span>

#include "recorder/core/system.h"
#include "recorder/layout.h"

namespace paceline::recorder {

/// A plain assignment makes the compiler build the record on the stack and then read it back in wider pieces
/// than it wrote, which stalls the processor for about 10 ns.
[[gnu::always_inline]] inline void copy_fields(const Record& from, Record& to) {
  to.kind = from.kind;
  to.function = from.function;
  to.type = from.type;
  to.reduction = from.reduction;
  to.communicator = from.communicator;
  to.flags = from.flags;
  to.result = from.result;
  to.begin = from.begin;
  to.end = from.end;
  to.sequence = from.sequence;
  to.bytes = from.bytes;
  to.count = from.count;
  to.peer = from.peer;
  to.tag = from.tag;
  to.send_buffer = from.send_buffer;
  to.receive_buffer = from.receive_buffer;
  to.link = from.link;
}

/// Lane is the part of the trace file that one thread writes, with no lock.
struct alignas(64) Lane {
  Record* cursor;
  Record* limit;
  LaneHeader* header;
  LaneState* state;
  /// The stack address of the outermost traced call that the thread is in, or 0.
  std::uintptr_t frame;
  Record* open_record;
  std::size_t hashed_totals;

  std::uint32_t index;
  bool in_use;
  /// The block in use, which is a ring unless the lane still `grows`.
  Record* block_start;
  std::size_t block_size;
  bool grows;
  /// These are shared with the heartbeat thread, which makes `spare` once the position has passed
  /// `spare_due`.
  std::uint64_t spare_due;
  BlockHeader* spare;
  char* retired;
  std::size_t retired_size;

  bool queues_gpu_work;
  /// The heartbeat thread alone uses this.
  std::uint64_t progress_at_last_look;

  void* scratch;
  std::size_t scratch_size;
  /// The open regions and operation of paceline.h.
  void* annotations;

  [[gnu::always_inline]] Record* append(const Record& record) {
    Record* slot = cursor;
    if (slot >= limit) [[unlikely]]
      slot = turn_block();
    copy_fields(record, *slot);
    cursor = slot + 1;
    store(header->position, header->position + 1);
    return slot;
  }

  /// The newest record, or null.
  Record* last() const { return cursor > block_start ? cursor - 1 : nullptr; }

  /// Memory that stays the thread's until it asks again; null when there is none.
  void* scratch_space(std::size_t size) { return size <= scratch_size ? scratch : grow_scratch(size); }

 private:
  Record* turn_block();
  void* grow_scratch(std::size_t size);
};

[[gnu::tls_model("initial-exec")]] inline thread_local Lane* this_lane = nullptr;

/// Gives the thread a lane. Null when the process records nothing. When the file has no room, the lane is in
/// private memory, so that sequence numbers stay right for the other threads.
Lane* attach_thread();

inline Lane* current_lane() { return this_lane != nullptr ? this_lane : attach_thread(); }

/// Frees a thread's lane for another when it ends.
void watch_thread_ends();

/// On the heartbeat thread, this makes blocks before they are needed, and takes full ones out of memory. True
/// when it did.
bool tend_lanes();
std::span<Lane> all_lanes();

}  // namespace paceline::recorder
