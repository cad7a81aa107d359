// What include/paceline.h calls.

#include <bit>
#include <cstring>

#include "recorder/core/call.h"
#include "recorder/core/communicators.h"
#include "recorder/core/file.h"
#include "recorder/core/recording.h"
#include "recorder/include/paceline.h"

namespace paceline::recorder {
namespace {

constexpr int kMaxRegionDepth = 64;

/// Region is a named stretch of the program that has begun and not ended.
struct Region {
  std::uint64_t begin;
  std::uint32_t name;
};

/// ThreadState holds one thread's open regions and its open operation.
struct ThreadState {
  int thread;
  /// Regions past the greatest depth are only counted.
  int region_depth;
  Region regions[kMaxRegionDepth];

  int operation_depth;
  /// Null when the outermost operation is not being recorded.
  Lane* lane;
  Record* slot;
  Record record;
  Traffic traffic;
  int members;
};

// In the lane rather than in thread-local storage, of which a library that is opened late gets very little.
ThreadState* state_of(Lane* lane) {
  if (lane == nullptr) return nullptr;
  if (lane->annotations == nullptr) lane->annotations = allocate_forever(sizeof(ThreadState));
  auto* state = static_cast<ThreadState*>(lane->annotations);
  if (state != nullptr && state->thread != lane->header->thread) *state = {.thread = lane->header->thread};
  return state;
}

void region_begin(const char* name) {
  Lane* lane = current_lane();
  ThreadState* state = state_of(lane);
  if (state == nullptr || state->region_depth++ >= kMaxRegionDepth) return;
  Region& region = state->regions[state->region_depth - 1];
  region.name = name_number(name);
  region.begin = ticks();
  lane->append({.kind = RecordKind::kRegionBegin, .begin = region.begin, .sequence = region.name});
}

void region_end() {
  Lane* lane = this_lane;
  ThreadState* state = state_of(lane);
  if (state == nullptr || state->region_depth == 0) return;
  if (--state->region_depth >= kMaxRegionDepth) return;
  const Region& region = state->regions[state->region_depth];
  lane->append(
      {.kind = RecordKind::kRegionEnd, .begin = region.begin, .end = ticks(), .sequence = region.name});
}

void counter(const char* name, double value) {
  Lane* lane = current_lane();
  if (lane == nullptr) return;
  lane->append({.kind = RecordKind::kCounter,
                .begin = ticks(),
                .sequence = name_number(name),
                .bytes = std::bit_cast<std::uint64_t>(value)});
}

paceline_communicator declare_communicator(const char* name, int rank, int size, const int* world_ranks) {
  if (rank < 0 || rank >= size || !ensure_recording()) return 0;
  const std::string_view text = name == nullptr ? "" : std::string_view(name, strnlen(name, 255));
  Communicator* added = add_communicator(Library::kDeclared, text);
  if (added == nullptr) return 0;
  set_shape(*added, rank, size);
  std::uint64_t members = size;
  if (world_ranks == nullptr) {
    added->entry->flags |= kWholeJob;
    set_world(rank, size);
  } else {
    members = set_members(*added, std::span(world_ranks, size));
    if (header().world_rank < 0) store(header().world_rank, world_ranks[rank]);
  }
  set_identity(*added, mix(hash_of(text), members), rank);
  return added->number;
}

void operation_begin(paceline_communicator number, int operation, std::uint64_t count, int type,
                     int reduction, int root_or_peer) {
  ThreadState* state = state_of(current_lane());
  if (state == nullptr || state->operation_depth++ > 0) return;
  const Communicator* communicator = communicator_numbered(number);
  const bool valid = communicator != nullptr && communicator->entry->library == Library::kDeclared &&
                     operation >= PACELINE_BARRIER && operation <= PACELINE_RECEIVE;
  state->lane = valid ? enter(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0))) : nullptr;
  if (state->lane == nullptr) return;
  // Whatever is called before the end is inside, wherever on the stack it is.
  state->lane->frame = ~std::uintptr_t{0};

  const auto function = static_cast<Function>(static_cast<int>(Function::k_barrier) + operation);
  state->record = call_record(function, communicator->number);
  state->traffic = describe_operation(state->record, *communicator, count, type, reduction, root_or_peer);
  state->members = communicator->size;
  state->slot = open_call(*state->lane, state->record);
}

void operation_end(int result) {
  ThreadState* state = state_of(this_lane);
  if (state == nullptr || state->operation_depth == 0) return;
  if (--state->operation_depth > 0 || state->lane == nullptr) return;
  const auto stored = static_cast<std::uint8_t>(result >= 0 && result <= 255 ? result : 255);
  close_call(*state->lane, *state->slot, state->record, stored);
  add_total(*state->lane, state->record, state->members, state->traffic);
  state->lane->frame = 0;
}

}  // namespace

PACELINE_EXPORT const paceline_tracer paceline_tracer_v1 = {
    region_begin, region_end, counter, declare_communicator, operation_begin, operation_end};

}  // namespace paceline::recorder
