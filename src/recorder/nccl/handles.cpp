#include "recorder/nccl/handles.h"

#include <algorithm>
#include <utility>

#include "recorder/core/file.h"
#include "recorder/core/handle_map.h"
#include "recorder/nccl/library.h"

namespace paceline::recorder::nccl {
namespace {

/// A communicator that may not be asked anything yet: it is being made inside a group, or without blocking.
/// Even its handle may be written only later, to `place`.
struct Unsettled {
  Communicator* communicator;
  void* const* place;
  void* handle;
  int copy;
  /// The group that it waits for belongs to this thread.
  const Group* maker;
};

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

}  // namespace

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

void began(Communicator* communicator, const Real& real, void* const* place, int result) {
  if (communicator == nullptr) return;
  if (result != 0 && result != kInProgress) {
    communicator->entry->flags |= kFreed;
    return;
  }
  if (this_group.depth > 0) this_group.makes_communicator = true;
  add_unsettled({communicator, place, nullptr, real.copy, this_group.depth > 0 ? &this_group : nullptr});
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

}  // namespace paceline::recorder::nccl
