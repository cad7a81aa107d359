
#include <algorithm>

#include "recorder/core/file.h"
#include "recorder/mpi/library.h"

namespace paceline::recorder::mpi {
namespace {

constexpr int kTableBits = 16;
constexpr std::size_t kReach = 16;
/// The key of a slot that a thread is filling or emptying.
constexpr std::uint64_t kBusy = ~std::uint64_t{0};

/// Table holds the pending operations, by their handles.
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

using enum Function;

/// Batch holds the requests of one wait or test. Their handles are copied first, since MPI clears those that
/// it completes.
class Batch {
 public:
  Batch(Lane& lane, int count, const void* requests, int status_count, void* statuses)
      : lane_(lane), count_(count), requests_(requests) {
    handles_ = static_cast<Handle*>(
        lane.scratch_space(count * sizeof(Handle) + (status_count + 1) * sizeof(StatusSpace)));
    if (handles_ == nullptr) return;
    for (int index = 0; index < count; ++index) handles_[index] = handle_at(requests, index);
    statuses_ = static_cast<char*>(status_or(statuses, handles_ + count));
  }

  bool is_usable() const { return handles_ != nullptr; }
  void* statuses() const { return statuses_; }

  /// Shows a reader what the thread is about to wait for.
  void publish() const {
    std::uint32_t listed = 0;
    for (int index = 0; index < count_ && listed < kMaxAwaited; ++index) {
      if (const auto pending = recall(PendingKind::kRequest, handles_[index]))
        lane_.state->awaited[listed++] = pending->record;
    }
    store(lane_.header->awaited, listed);
  }

  bool is_watched(int index) const {
    return index >= 0 && index < count_ && recall(PendingKind::kRequest, handles_[index]).has_value();
  }

  void finish(const Record& call, int index, int status_index) const {
    if (index < 0 || index >= count_) return;
    if (const auto pending = forget(PendingKind::kRequest, handles_[index], call.begin))
      finish_request(lane_, *pending, call.end, statuses_ + status_index * library.status_size, 0);
  }

  /// After an error only the handles tell which requests are over.
  void finish_after_error(const Record& call) const {
    for (int index = 0; index < count_; ++index) {
      if (handle_at(requests_, index) == handles_[index]) continue;
      if (const auto pending = forget(PendingKind::kRequest, handles_[index], call.begin))
        finish_request(lane_, *pending, call.end, nullptr, call.result);
    }
  }

 private:
  Lane& lane_;
  int count_;
  const void* requests_;
  Handle* handles_;
  char* statuses_ = nullptr;
};

/// Outcome says which requests a call reports as done.
struct Outcome {
  /// Tests have one. With neither `indices` nor `number`, it covers all requests.
  const int* flag = nullptr;
  const int* indices = nullptr;
  /// Of `indices`; one when it is null.
  const int* number = nullptr;

  int size(int count) const {
    if (flag != nullptr && *flag == 0) return 0;
    return number != nullptr ? std::clamp(*number, 0, count) : indices != nullptr ? 1 : count;
  }
  int request(int position) const { return indices != nullptr ? indices[position] : position; }
};

/// `call` takes the place for the statuses.
template <typename Call>
int complete(Function function, int count, const void* requests, void* statuses, Outcome outcome, Call call) {
  Visit visit(library.ready && count > 0 && requests != nullptr);
  if (!visit) return call(statuses);
  Lane& lane = visit.lane();
  const Batch batch(lane, count, requests,
                    outcome.indices != nullptr && outcome.number == nullptr ? 1 : count, statuses);
  if (!batch.is_usable()) {
    raise_flag(kLostRequests);
    return call(statuses);
  }

  Record record = call_record(function);
  record.count = count;
  int result;
  if (info_of(function).role != Role::kLocal) {
    batch.publish();
    result = visit.run(record, [&] { return call(batch.statuses()); }, error_class);
    store(lane.header->awaited, 0);
  } else {
    record.begin = ticks();
    result = call(batch.statuses());
    bool found = result != 0;
    for (int position = 0; !found && position < outcome.size(count); ++position)
      found = batch.is_watched(outcome.request(position));
    if (!found) {
      note_poll(lane, function, record.begin);
      return result;
    }
    append_returned(lane, record, error_class(result));
  }

  if (result != 0) {
    batch.finish_after_error(record);
  } else {
    for (int position = 0; position < outcome.size(count); ++position)
      batch.finish(record, outcome.request(position), position);
  }
  return result;
}

int wait_one(Real real, void* request, void* status) {
  return complete(k_MPI_Wait, 1, request, status, {}, [&](void* to) { return real(request, to); });
}

int wait_all(Real real, int count, void* requests, void* statuses) {
  return complete(k_MPI_Waitall, count, requests, statuses, {},
                  [&](void* to) { return real(count, requests, to); });
}

int wait_any(Real real, int count, void* requests, int* index, void* status) {
  return complete(k_MPI_Waitany, count, requests, status, {.indices = index},
                  [&](void* to) { return real(count, requests, index, to); });
}

int test_one(Real real, void* request, int* flag, void* status) {
  return complete(k_MPI_Test, 1, request, status, {.flag = flag},
                  [&](void* to) { return real(request, flag, to); });
}

int test_all(Real real, int count, void* requests, int* flag, void* statuses) {
  return complete(k_MPI_Testall, count, requests, statuses, {.flag = flag},
                  [&](void* to) { return real(count, requests, flag, to); });
}

int test_any(Real real, int count, void* requests, int* index, int* flag, void* status) {
  return complete(k_MPI_Testany, count, requests, status, {.flag = flag, .indices = index},
                  [&](void* to) { return real(count, requests, index, flag, to); });
}

template <Function kFunction>
int complete_some(Real real, int count, void* requests, int* number, int* indices, void* statuses) {
  return complete(kFunction, count, requests, statuses, {.indices = indices, .number = number},
                  [&](void* to) { return real(count, requests, number, indices, to); });
}

int free_request(Real real, void* request) {
  if (!library.ready || request == nullptr) return real(request);
  forget(PendingKind::kPersistent, handle_at(request));
  Visit visit;
  if (!visit) return real(request);
  std::optional<Pending> active = forget(PendingKind::kRequest, handle_at(request));
  Record record = call_record(k_MPI_Request_free);
  const int result = visit.run(record, [&] { return real(request); }, error_class);
  if (active) {
    active->record.flags |= kUnwatched;
    finish_request(visit.lane(), *active, record.end, nullptr, 0);
  }
  return result;
}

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

PACELINE_MPI(Wait, 2, wait_one)
PACELINE_MPI(Waitall, 3, wait_all)
PACELINE_MPI(Waitany, 4, wait_any)
PACELINE_MPI(Waitsome, 5, complete_some<k_MPI_Waitsome>)
PACELINE_MPI(Test, 3, test_one)
PACELINE_MPI(Testall, 4, test_all)
PACELINE_MPI(Testany, 5, test_any)
PACELINE_MPI(Testsome, 5, complete_some<k_MPI_Testsome>)
PACELINE_MPI(Request_free, 1, free_request)

}  // namespace paceline::recorder::mpi
