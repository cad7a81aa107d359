// Making, asking about and ending NCCL communicators.

#include <algorithm>
#include <utility>

#include "recorder/core/file.h"
#include "recorder/core/handle_map.h"
#include "recorder/nccl/library.h"

namespace paceline::recorder::nccl {
namespace {

using enum Function;

/// Unsettled is a communicator that may not be asked anything yet: it is being made inside a group, or
/// without blocking. Even its handle may be written only later, to `place`.
struct Unsettled {
  Communicator* communicator;
  void* const* place;
  void* handle;
  int copy;
  /// The group that it waits for belongs to this thread.
  const Group* maker;
};

/// Known holds the communicators whose handles are in use.
struct Known {
  pthread_mutex_t mutex;
  HandleMap<Communicator*, 17> by_handle;
  std::size_t unsettled_count;
  Unsettled unsettled[1024];
} known;
ResetOnFork reset_known(known);

bool ask(int copy, const char* function, void* handle, int& answer) {
  void* address = library_symbol(Family::kNccl, copy, function);
  return address != nullptr && Real{address}(handle, &answer) == 0;
}

/// False while it is not ready.
bool learn_shape(Communicator& communicator, int copy, void* handle) {
  int state = 0;
  if (ask(copy, "ncclCommGetAsyncError", handle, state) && state != 0) return false;
  int rank = -1;
  int size = 0;
  if (ask(copy, "ncclCommUserRank", handle, rank) && ask(copy, "ncclCommCount", handle, size))
    set_shape(communicator, rank, size);
  ask(copy, "ncclCommCuDevice", handle, communicator.entry->device);
  return true;
}

void bind(void* handle, Communicator* communicator) {
  if (!known.by_handle.set(address_of(handle), communicator)) raise_flag(kLostCommunicators);
}

/// Null until the library has written it. The program's variable may be gone by now.
void* handle_in(const Unsettled& waiting) {
  if (waiting.handle != nullptr) return waiting.handle;
  return is_readable(address_of(static_cast<const void*>(waiting.place))) ? load(*waiting.place) : nullptr;
}

// The next three need the lock.

void remove_unsettled(Unsettled& waiting) {
  std::copy(&waiting + 1, known.unsettled + known.unsettled_count, &waiting);
  store(known.unsettled_count, known.unsettled_count - 1);
}

/// The newest, since a program may use one variable again and again.
Unsettled* unsettled_with(const void* handle) {
  for (std::size_t index = known.unsettled_count; index-- > 0;) {
    if (handle_in(known.unsettled[index]) == handle) return &known.unsettled[index];
  }
  return nullptr;
}

/// Only a settled communicator is found without the lock.
void try_to_settle(Unsettled& waiting) {
  waiting.handle = handle_in(waiting);
  if (waiting.handle == nullptr || waiting.maker != nullptr ||
      !learn_shape(*waiting.communicator, waiting.copy, waiting.handle))
    return;
  bind(waiting.handle, waiting.communicator);
  remove_unsettled(waiting);
}

void add_unsettled(const Unsettled& waiting) {
  const Locked locked(known.mutex);
  if (known.unsettled_count == std::size(known.unsettled)) return raise_flag(kLostCommunicators);
  known.unsettled[known.unsettled_count] = waiting;
  store(known.unsettled_count, known.unsettled_count + 1);
  try_to_settle(known.unsettled[known.unsettled_count - 1]);
}

/// This is called after the call that began to make `communicator`, whose handle goes to `place`.
void began(Communicator* communicator, const Real& real, void* const* place, int result) {
  if (communicator == nullptr) return;
  if (result != 0 && result != kInProgress) {
    communicator->entry->flags |= kFreed;
    return;
  }
  if (this_group.depth > 0) this_group.makes_communicator = true;
  add_unsettled({communicator, place, nullptr, real.copy, this_group.depth > 0 ? &this_group : nullptr});
}

bool is_settled(const void* handle) {
  return load(known.unsettled_count) == 0 || known.by_handle.find(address_of(handle)) != nullptr;
}

const Communicator* forget_communicator(void* handle) {
  const Communicator* communicator = find_communicator(handle, false);
  if (communicator == nullptr) return nullptr;
  const Locked locked(known.mutex);
  if (Unsettled* waiting = unsettled_with(handle)) remove_unsettled(*waiting);
  bind(handle, nullptr);
  communicator->entry->flags |= kFreed;
  return communicator;
}

/// UniqueId is passed by value, so the wrappers that take one cannot be made of words.
struct UniqueId {
  char bytes[128];
};

template <typename Call>
int join(Function function, const Real& real, void* const* place, int size, int rank,
         std::span<const UniqueId> ids, Call call) {
  Visit visit;
  if (!visit) return call();
  Communicator* joined =
      rank >= 0 && rank < size ? add_communicator(Library::kNccl, info_of(function).name) : nullptr;
  if (joined != nullptr) {
    set_shape(*joined, rank, size);
    set_identity(*joined, hash_of(bytes_of(ids.data(), ids.size())), rank);
  }
  Record record = call_record(function, joined != nullptr ? joined->number : 0);
  record.count = size;
  record.peer = rank;
  expect_connecting(visit);
  const int result = visit.run(record, call, result_code);
  began(joined, real, place, result);
  return result;
}

template <Function kFunction, typename... More>
int init_rank(Real real, void** place, int size, const UniqueId& id, int rank, More... more) {
  return join(kFunction, real, place, size, rank, {&id, 1},
              [&] { return real(place, size, id, rank, more...); });
}

int init_scalable(Real real, void** place, int size, int rank, int id_count, const UniqueId* ids,
                  Word config) {
  const std::span given(ids, ids != nullptr && id_count > 0 && id_count <= size ? id_count : 0);
  return join(k_ncclCommInitRankScalable, real, place, size, rank, given,
              [&] { return real(place, size, rank, id_count, ids, config); });
}

int init_all(Real real, void** places, int size, const int* devices) {
  Visit visit;
  if (!visit) return real(places, size, devices);
  Record record = call_record(k_ncclCommInitAll);
  record.count = size;
  expect_connecting(visit);
  const int result = visit.run(record, [&] { return real(places, size, devices); }, result_code);
  for (int rank = 0; result == 0 && rank < size; ++rank) {
    Communicator* made = add_communicator(Library::kNccl, info_of(k_ncclCommInitAll).name);
    if (made == nullptr) break;
    set_shape(*made, rank, size);
    set_identity(*made, mix(mix(header().first.realtime, header().pid), record.begin), rank);
    made->entry->device = devices != nullptr ? devices[rank] : rank;
    began(made, real, places + rank, result);
  }
  return result;
}

/// `origin` is what all of the child's members agree on besides the parent, or 0 when there is no such thing.
template <typename Call>
int derive(Visit& visit, Record record, const Real& real, const Communicator* parent, std::uint64_t origin,
           void* const* place, Call call) {
  Communicator* child =
      place != nullptr ? add_communicator(Library::kNccl, info_of(record.function).name, parent) : nullptr;
  if (child != nullptr) {
    record.count = child->number;
    if (origin == 0 || parent == nullptr || (parent->entry->flags & kAnonymous) != 0) {
      set_anonymous(*child);
    } else {
      set_identity(*child, mix(parent->entry->identity, origin), parent->rank);
    }
  }
  expect_connecting(visit);
  const int result = visit.run(record, call, result_code);
  began(child, real, place, result);
  return result;
}

int split(Real real, void* handle, int colour, int key, void** place, Word config) {
  const auto call = [&] { return real(handle, colour, key, place, config); };
  Visit visit;
  if (!visit) return call();
  Communicator* parent = communicator_of(real, handle);
  Record record = call_record(k_ncclCommSplit, parent != nullptr ? parent->number : 0);
  record.peer = colour;
  record.tag = key;
  if (parent == nullptr) return visit.run(record, call, result_code);
  record.sequence = parent->next_collective();
  // A rank that stays out still takes part in the split, and so counts it.
  constexpr int kNoColour = -1;
  return derive(visit, record, real, parent, mix(++parent->splits, colour),
                colour == kNoColour ? nullptr : place, call);
}

int shrink(Real real, void* handle, const int* excluded, int count, void** place, Word config, Word flags) {
  const auto call = [&] { return real(handle, excluded, count, place, config, flags); };
  Visit visit;
  if (!visit) return call();
  const Communicator* parent = communicator_of(real, handle);
  // A sum, since ranks may list them in any order.
  std::uint64_t origin = hash_of("shrink");
  for (int index = 0; excluded != nullptr && index < count; ++index) origin += mix(0, excluded[index]);
  return derive(visit, call_record(k_ncclCommShrink, parent != nullptr ? parent->number : 0), real, parent,
                origin, place, call);
}

/// Old members need not be told the new id, and new ones know no parent, so no identity is common to all.
int grow(Real real, void* handle, Word size, Word id, Word rank, void** place, Word config) {
  const auto call = [&] { return real(handle, size, id, rank, place, config); };
  Visit visit;
  if (!visit) return call();
  const Communicator* parent = communicator_of(real, handle);
  return derive(visit, call_record(k_ncclCommGrow, parent != nullptr ? parent->number : 0), real, parent, 0,
                place, call);
}

template <Function kFunction>
int release(Real real, void* handle) {
  Visit visit;
  // Beforehand, since another thread may be given the same address at once.
  const Communicator* communicator = forget_communicator(handle);
  return visit ? run_plain(visit, kFunction, communicator, [&] { return real(handle); }) : real(handle);
}

template <Function kFunction, typename... Words>
int on_communicator(Real real, void* handle, Words... words) {
  const auto call = [&] { return real(handle, words...); };
  Visit visit;
  return visit ? run_plain(visit, kFunction, find_communicator(handle, false), call) : call();
}

/// A question is no progress, since a watchdog keeps asking while the job hangs.
template <Function kFunction>
int question(Real real, void* handle, int* answer) {
  const Visit visit;
  if (!visit) return real(handle, answer);
  const Communicator* communicator = find_communicator(handle, false);
  Record record = call_record(kFunction, communicator != nullptr ? communicator->number : 0);
  record.begin = ticks();
  const int result = real(handle, answer);
  if (result == 0 && answer != nullptr) record.tag = *answer;
  append_returned(visit.lane(), record, result_code(result));
  visit.lane().header->progress -= 2;
  return result;
}

/// Watchdogs call this many times a second, so all-is-well leaves no record and takes no lane.
int get_async_error(Real real, void* handle, int* state) {
  const std::uint64_t begin = ticks();
  const int result = real(handle, state);
  const bool is_well = result == 0 && state != nullptr && *state == 0;
  if (is_well && is_settled(handle)) return result;
  // The library's own threads ask too, and have no business in the trace.
  const Visit visit(this_lane != nullptr ||
                    (result == 0 && state != nullptr && *state != 0 && *state != kInProgress));
  if (!visit) return result;
  const Communicator* communicator = find_communicator(handle, is_well);
  if (is_well) return result;
  Record record = call_record(k_ncclCommGetAsyncError, communicator != nullptr ? communicator->number : 0);
  record.begin = record.end = begin;
  record.result = result_code(result);
  if (result == 0 && state != nullptr) record.tag = *state;
  const Record* last = visit.lane().last();
  const bool repeats = last != nullptr && last->kind == RecordKind::kCall &&
                       last->function == record.function && last->communicator == record.communicator &&
                       last->tag == record.tag;
  if (record.tag == kInProgress) {
    // A communicator that does not block goes on connecting after the call that began it.
    LaneHeader& lane = *visit.lane().header;
    if (lane.connecting_at % 2 == 1 && lane.connecting_at + 1 == lane.progress)
      lane.connecting_at = lane.progress;
    note_poll(visit.lane(), record.function, begin);
  } else if (!repeats) {
    visit.lane().append(record);
  }
  return result;
}

template <Function kFunction>
int without_communicator(Real real, Word answer) {
  Visit visit;
  return visit ? run_plain(visit, kFunction, nullptr, [&] { return real(answer); }) : real(answer);
}

}  // namespace

PACELINE_NCCL_TYPED(ncclCommInitRank, (Word a, Word b, UniqueId id, Word c), (a, b, id, c),
                    init_rank<k_ncclCommInitRank>)
PACELINE_NCCL_TYPED(ncclCommInitRankConfig, (Word a, Word b, UniqueId id, Word c, Word d), (a, b, id, c, d),
                    init_rank<k_ncclCommInitRankConfig>)
PACELINE_NCCL_TYPED(ncclCommInitRankMulti, (Word a, Word b, UniqueId id, Word c, Word d), (a, b, id, c, d),
                    init_rank<k_ncclCommInitRankMulti>)
PACELINE_NCCL(ncclCommInitRankScalable, 6, init_scalable)
PACELINE_NCCL(ncclCommInitAll, 3, init_all)
PACELINE_NCCL(ncclCommSplit, 5, split)
PACELINE_NCCL(ncclCommShrink, 6, shrink)
PACELINE_NCCL(ncclCommGrow, 6, grow)
PACELINE_NCCL(ncclCommDestroy, 1, release<k_ncclCommDestroy>)
PACELINE_NCCL(ncclCommAbort, 1, release<k_ncclCommAbort>)
PACELINE_NCCL(ncclCommFinalize, 1, on_communicator<k_ncclCommFinalize>)
PACELINE_NCCL(ncclCommRevoke, 2, on_communicator<k_ncclCommRevoke>)
PACELINE_NCCL(ncclCommSuspend, 2, on_communicator<k_ncclCommSuspend>)
PACELINE_NCCL(ncclCommResume, 1, on_communicator<k_ncclCommResume>)
PACELINE_NCCL(ncclCommRegister, 4, on_communicator<k_ncclCommRegister>)
PACELINE_NCCL(ncclCommDeregister, 2, on_communicator<k_ncclCommDeregister>)
PACELINE_NCCL(ncclCommWindowRegister, 5, on_communicator<k_ncclCommWindowRegister>)
PACELINE_NCCL(ncclCommWindowDeregister, 2, on_communicator<k_ncclCommWindowDeregister>)
PACELINE_NCCL(ncclCommCount, 2, question<k_ncclCommCount>)
PACELINE_NCCL(ncclCommUserRank, 2, question<k_ncclCommUserRank>)
PACELINE_NCCL(ncclCommCuDevice, 2, question<k_ncclCommCuDevice>)
PACELINE_NCCL(ncclCommGetAsyncError, 2, get_async_error)
PACELINE_NCCL(ncclGetUniqueId, 1, without_communicator<k_ncclGetUniqueId>)
PACELINE_NCCL(ncclGetVersion, 1, without_communicator<k_ncclGetVersion>)

Communicator* find_communicator(void* handle, bool may_ask) {
  if (handle == nullptr) return nullptr;
  if (Communicator* settled = known.by_handle.find(address_of(handle))) return settled;
  const Locked locked(known.mutex);
  Unsettled* waiting = unsettled_with(handle);
  if (waiting == nullptr) return known.by_handle.find(address_of(handle));
  Communicator* found = waiting->communicator;
  if (may_ask) try_to_settle(*waiting);
  return found;
}

Communicator* communicator_of(const Real& real, void* handle) {
  if (Communicator* found = find_communicator(handle, true); found != nullptr || handle == nullptr)
    return found;
  Communicator* adopted = add_communicator(Library::kNccl, {});
  if (adopted == nullptr) return nullptr;
  set_anonymous(*adopted);
  add_unsettled({adopted, nullptr, handle, real.copy, nullptr});
  return adopted;
}

void settle_communicators() {
  if (!std::exchange(this_group.makes_communicator, false)) return;
  const Locked locked(known.mutex);
  for (std::size_t index = known.unsettled_count; index-- > 0;) {
    if (known.unsettled[index].maker != &this_group) continue;
    known.unsettled[index].maker = nullptr;
    try_to_settle(known.unsettled[index]);
  }
}

}  // namespace paceline::recorder::nccl
