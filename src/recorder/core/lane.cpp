#include "recorder/core/lane.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/recording.h"

namespace paceline::recorder {
namespace {

constexpr std::size_t kFirstGrowingBlock = 16 * kBlockUnit;
constexpr std::size_t kLargestGrowingBlock = 256 * kBlockUnit;

/// Lanes holds all the lanes that are in the file.
struct Lanes {
  pthread_mutex_t mutex;
  std::uint32_t count;
  /// Kept when the ring found no room, since a block cannot be given back.
  BlockHeader* unclaimed_state;
  Lane all[kMaxLanes];
} lanes;
ResetOnFork reset_lanes(lanes);

pthread_key_t thread_end_key;
bool has_thread_end_key = false;

/// PrivateLane is a lane in memory alone, for a thread that found no room in the file.
struct PrivateLane {
  Lane lane;
  LaneHeader header;
  LaneState state;
  Record records[16];
};

BlockHeader* add_records(std::uint32_t lane, std::size_t block_size) {
  return add_block(BlockKind::kRecords, lane, block_size - sizeof(BlockHeader), kUnusedBlock);
}

std::size_t next_block_size(const Lane& lane) {
  return std::min(2 * load(lane.block_size), kLargestGrowingBlock);
}

void use_block(Lane& lane, BlockHeader& block) {
  const std::span<Record> records = content_of<Record>(block);
  store(block.first, lane.header->position);
  lane.cursor = lane.block_start = records.data();
  lane.limit = records.data() + records.size();
  store(lane.block_size, size_of(block));
  store(lane.spare_due, lane.header->position + records.size() / 4);
}

Lane* add_lane() {
  const std::uint32_t index = lanes.count;
  if (index == kMaxLanes) return nullptr;
  if (lanes.unclaimed_state == nullptr)
    lanes.unclaimed_state = add_block(BlockKind::kLaneState, index, sizeof(LaneState), 0);
  if (lanes.unclaimed_state == nullptr) return nullptr;
  BlockHeader* records = nullptr;
  for (std::size_t size = settings().full ? kFirstGrowingBlock : settings().ring_bytes;
       records == nullptr && size >= kBlockUnit; size /= 2) {
    records = add_records(index, size / kBlockUnit * kBlockUnit);
  }
  if (records == nullptr) return nullptr;

  Lane& lane = lanes.all[index];
  lane.index = index;
  lane.header = &file_start()->lanes[index];
  lane.state = content_of<LaneState>(*lanes.unclaimed_state).data();
  lane.grows = settings().full;
  lanes.unclaimed_state = nullptr;
  use_block(lane, *records);
  store(lanes.count, index + 1);
  store(header().lanes, index + 1);
  return &lane;
}

Lane* claim_lane() {
  const Locked locked(lanes.mutex);
  Lane* lane =
      std::find_if(lanes.all, lanes.all + lanes.count, [](const Lane& each) { return !load(each.in_use); });
  if (lane == lanes.all + lanes.count) lane = add_lane();
  if (lane != nullptr) lane->in_use = true;
  return lane;
}

Lane* private_lane() {
  raise_flag(kLostThreads);
  auto* memory = static_cast<PrivateLane*>(allocate_pages(sizeof(PrivateLane)));
  if (memory == nullptr) return nullptr;
  Lane& lane = memory->lane;
  lane.index = kMaxLanes;
  lane.header = &memory->header;
  lane.state = &memory->state;
  lane.cursor = lane.block_start = memory->records;
  lane.limit = std::end(memory->records);
  return &lane;
}

void release_lane(void*) {
  Lane* lane = this_lane;
  this_lane = nullptr;
  if (lane == nullptr) return;
  if (lane->index == kMaxLanes) {
    free_pages(lane->scratch, lane->scratch_size);
    return free_pages(lane, sizeof(PrivateLane));
  }
  // A thread that was cancelled inside a call waits no longer.
  lane->frame = 0;
  store(lane->queues_gpu_work, false);
  lane->header->busy_looks = 0;
  lane->header->progress += lane->header->progress % 2;
  store(lane->in_use, false);
}

}  // namespace

Record* Lane::turn_block() {
  if (!grows) return block_start;
  BlockHeader* next = __atomic_exchange_n(&spare, nullptr, __ATOMIC_ACQ_REL);
  // Only when calls come faster than the heartbeat thread wakes.
  if (next == nullptr) next = add_records(index, next_block_size(*this));
  if (next == nullptr) {
    // The newest events are those that explain a failure.
    store(grows, false);
    return block_start;
  }
  const KeepErrno keep;
  char* full = reinterpret_cast<char*>(block_start) - sizeof(BlockHeader);
  if (load(retired) == nullptr) {
    retired_size = block_size;
    store(retired, full);
  } else {
    madvise(full, block_size, MADV_DONTNEED);
  }
  use_block(*this, *next);
  return block_start;
}

void* Lane::grow_scratch(std::size_t size) {
  free_pages(scratch, scratch_size);
  size = std::max(2 * size, kBlockUnit);
  scratch = allocate_pages(size);
  scratch_size = scratch == nullptr ? 0 : size;
  return scratch;
}

Lane* attach_thread() {
  if (!ensure_recording()) return nullptr;
  const KeepErrno keep;
  Lane* lane = claim_lane();
  if (lane == nullptr) lane = private_lane();
  if (lane == nullptr) return nullptr;
  const int thread = thread_id();
  if (lane->header->thread != 0)
    lane->append(
        {.kind = RecordKind::kNewThread, .begin = ticks(), .peer = thread, .tag = lane->header->thread});
  lane->header->thread = thread;
  prctl(PR_GET_NAME, lane->header->thread_name);
  if (has_thread_end_key) pthread_setspecific(thread_end_key, lane);
  return this_lane = lane;
}

void watch_thread_ends() { has_thread_end_key = pthread_key_create(&thread_end_key, release_lane) == 0; }

std::span<Lane> all_lanes() { return {lanes.all, load(lanes.count)}; }

bool tend_lanes() {
  bool worked = false;
  for (Lane& lane : all_lanes()) {
    if (char* full = load(lane.retired)) {
      // The mapping stays, since a call that is still open may point into it.
      madvise(full, lane.retired_size, MADV_DONTNEED);
      store(lane.retired, nullptr);
      worked = true;
    }
    if (load(lane.grows) && load(lane.spare) == nullptr &&
        load(lane.header->position) > load(lane.spare_due)) {
      // After a failure the lane's own thread tries once more, when the block is full.
      store(lane.spare_due, kUnusedBlock);
      store(lane.spare, add_records(lane.index, next_block_size(lane)));
      worked = true;
    }
  }
  return worked;
}

}  // namespace paceline::recorder
