#include "recorder/core/communicators.h"

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/signals.h"

namespace paceline::recorder {
namespace {

/// Communicators holds all of this process's communicators, and the room for their entries in the file.
struct Communicators {
  pthread_mutex_t mutex;
  std::size_t count;
  CommunicatorEntry* next_entry;
  std::size_t entries_left;
  /// The first is not used.
  Communicator all[kMaxCommunicators + 1];
} communicators;
ResetOnFork reset_communicators(communicators);

bool has_room() {
  if (communicators.count == kMaxCommunicators) return false;
  if (communicators.entries_left > 0) return true;
  // Calls on a communicator that is not known come here each time, and must not each try the disk again.
  if ((load(header().flags) & kLostCommunicators) != 0) return false;
  BlockHeader* block =
      add_block(BlockKind::kCommunicators, 0, sizeof(CommunicatorEntry), communicators.count + 1);
  if (block == nullptr) return false;
  communicators.next_entry = content_of<CommunicatorEntry>(*block).data();
  communicators.entries_left = content_of<CommunicatorEntry>(*block).size();
  return true;
}

}  // namespace

Communicator* add_communicator(Library library, std::string_view name, const Communicator* parent) {
  const Locked locked(communicators.mutex);
  if (!has_room()) {
    raise_flag(kLostCommunicators);
    return nullptr;
  }
  const auto number = static_cast<std::uint16_t>(communicators.count + 1);
  Communicator& added = communicators.all[number];
  added = {.entry = communicators.next_entry++, .number = number, .rank = -1};
  --communicators.entries_left;
  *added.entry = {.created = ticks(),
                  .rank = -1,
                  .device = parent != nullptr ? parent->entry->device : -1,
                  .library = library,
                  .parent = parent != nullptr ? parent->number : std::uint16_t{0}};
  if (!name.empty()) add_note(NoteKind::kCommunicatorName, number, name);
  store(communicators.count, number);
  store(header().communicators, number);
  return &added;
}

Communicator* communicator_numbered(std::uint64_t number) {
  if (number == 0 || number > load(communicators.count)) return nullptr;
  // NCCL's own threads come here before they have a lane, and go on to touch the entry.
  guard_thread();
  return &communicators.all[number];
}

void reserve_pairs(Communicator& communicator, int positions) {
  if (positions <= communicator.pair_capacity) return;
  void* pairs = allocate_forever(2 * sizeof(std::uint64_t) * positions);
  if (pairs == nullptr) return;
  communicator.pairs = static_cast<std::uint64_t*>(pairs);
  store(communicator.pair_capacity, positions);
}

void set_shape(Communicator& communicator, int rank, int size) {
  reserve_pairs(communicator, size);
  communicator.rank = communicator.entry->rank = rank;
  communicator.peers = communicator.entry->size = size;
  store(communicator.size, size);
}

void set_identity(Communicator& communicator, std::uint64_t origin, int holder) {
  const Locked locked(communicators.mutex);
  const std::uint64_t own_origin = mix(origin, holder);
  for (std::size_t number = communicators.count; number > 0; --number) {
    if (communicators.all[number].origin != own_origin) continue;
    communicator.ordinal = communicators.all[number].ordinal + 1;
    break;
  }
  communicator.origin = own_origin;
  store(communicator.entry->identity, mix(origin, communicator.ordinal));
}

void set_anonymous(Communicator& communicator) {
  communicator.entry->flags |= kAnonymous;
  store(communicator.entry->identity, mix(mix(header().first.realtime, header().pid), communicator.number));
}

std::uint64_t set_members(const Communicator& communicator, std::span<const int> world_ranks) {
  std::uint64_t hash = 0;
  for (const int rank : world_ranks) hash = mix(hash, rank);

  const std::size_t room = (world_ranks.size() / 2 + 1) * sizeof(MemberRun);
  auto* runs = static_cast<MemberRun*>(allocate_pages(room));
  if (runs == nullptr) return hash;
  std::size_t count = 0;
  for (std::size_t position = 0; position < world_ranks.size(); ++position) {
    const auto step = static_cast<std::int32_t>(
        position == 0 ? 0 : std::int64_t{world_ranks[position]} - world_ranks[position - 1]);
    MemberRun* last = count == 0 ? nullptr : &runs[count - 1];
    if (last != nullptr && (last->count == 1 || last->stride == step)) {
      last->stride = step;
      ++last->count;
    } else {
      runs[count++] = {.first = world_ranks[position], .count = 1};
    }
  }
  add_note(NoteKind::kMembers, communicator.number, bytes_of(runs, count));
  free_pages(runs, room);
  return hash;
}

void set_world(int rank, int size) {
  if (size == 1 && header().world_size > 1) return;
  header().world_size = size;
  store(header().world_rank, rank);
}

}  // namespace paceline::recorder
