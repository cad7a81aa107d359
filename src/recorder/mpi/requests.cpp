#include "recorder/mpi/requests.h"

#include "recorder/core/file.h"

namespace paceline::recorder::mpi {
namespace {

constexpr int kTableBits = 16;
constexpr std::size_t kReach = 16;
/// The key of a slot that a thread is filling or emptying.
constexpr std::uint64_t kBusy = ~std::uint64_t{0};

struct Table {
  std::uint64_t keys[(1 << kTableBits) + kReach];
  Pending values[(1 << kTableBits) + kReach];
} table;
ResetOnFork reset_table(table);

std::uint64_t key_of(PendingKind kind, Handle handle) {
  return static_cast<std::uint64_t>(kind) << 60 ^ handle;
}

std::span<std::uint64_t, kReach> places_of(std::uint64_t key) {
  return std::span<std::uint64_t, kReach>(&table.keys[key * kGoldenRatio >> (64 - kTableBits)], kReach);
}

Pending& value_at(const std::uint64_t& place) { return table.values[&place - table.keys]; }

bool moves_data(const Record& record) { return info_of(record.function).role < Role::kProbe; }

}  // namespace

bool remember(PendingKind kind, Handle handle, const Pending& pending) {
  const std::uint64_t key = key_of(kind, handle);
  for (std::uint64_t& place : places_of(key)) {
    if (load(place) != 0 || !replace(place, 0, kBusy)) continue;
    value_at(place) = pending;
    store(place, key);
    return true;
  }
  raise_flag(kLostRequests);
  return false;
}

std::optional<Pending> recall(PendingKind kind, Handle handle) {
  const std::uint64_t key = key_of(kind, handle);
  for (const std::uint64_t& place : places_of(key)) {
    if (load(place) == key) return value_at(place);
  }
  return std::nullopt;
}

std::optional<Pending> forget(PendingKind kind, Handle handle, std::uint64_t latest) {
  const std::uint64_t key = key_of(kind, handle);
  for (std::uint64_t& place : places_of(key)) {
    if (load(place) != key || !replace(place, key, kBusy)) continue;
    const Pending found = value_at(place);
    const bool is_newer = found.record.end > latest;
    store(place, is_newer ? key : 0);
    if (!is_newer) return found;
  }
  return std::nullopt;
}

bool watch_request(Lane& lane, Handle handle, const Record& record, Communicator& communicator) {
  // Both families give one and the same handle to every request that was done at once.
  if (const std::optional<Pending> earlier = forget(PendingKind::kRequest, handle))
    finish_request(lane, *earlier, earlier->record.end, nullptr, 0);
  return remember(PendingKind::kRequest, handle, {record, &communicator});
}

void apply_status(Record& record, const Communicator& communicator, const Status& status) {
  if ((record.flags & kVoid) != 0) return;
  // Blocking calls may leave this field as they found it.
  if (status.cancelled && (record.flags & kRequest) != 0) {
    if (record.sequence != kUnnumbered) communicator.next_message(record.peer, true, -1);
    record.flags |= kVoid;
    return;
  }
  record.bytes = status.bytes;
  record.tag = status.tag;
  if (record.peer >= 0 || status.source < 0 || status.source >= communicator.peers) return;
  record.peer = communicator.first_peer + status.source;
  if (info_of(record.function).role != Role::kProbe)
    record.sequence = communicator.next_message(record.peer, true);
}

void finish_request(Lane& lane, Pending pending, std::uint64_t end, const void* status, std::uint8_t result) {
  const Record started = pending.record;
  Record& done = pending.record;
  done.kind = RecordKind::kRequestDone;
  done.end = end;
  done.result = result;
  if (status != nullptr && (done.flags & kReceives) != 0)
    apply_status(done, *pending.communicator, read_status(status));
  lane.append(done);

  if (!moves_data(done) || (started.flags & kVoid) != 0) return;
  const TotalKey key = total_key(done, pending.communicator->size);
  // A receive was counted when it was posted, with the size of its buffer.
  const bool is_void = (done.flags & kVoid) != 0;
  if (is_void || done.bytes != started.bytes) {
    add_to(total_row(lane, key, started.bytes), -1, started.bytes, message_traffic(started));
    if (is_void) return;
    add_to(total_row(lane, key, done.bytes), 1, done.bytes, message_traffic(done));
  }
  if ((done.flags & kUnwatched) == 0) total_row(lane, key, done.bytes).ticks += end - done.begin;
}

}  // namespace paceline::recorder::mpi
