#pragma once

#include <optional>

#include "recorder/core/call.h"
#include "recorder/mpi/library.h"

// What MPI's request and message handles stand for, from the call that makes one to the call that ends it.
namespace paceline::recorder::mpi {

struct Pending {
  Record record;
  Communicator* communicator;
};

enum class PendingKind : std::uint64_t {
  kRequest = 1,
  /// What a persistent request does each time that it is started.
  kPersistent,
  /// A message that a probe has matched.
  kMessage,
  /// Not MPI's: one of PyTorch's Work objects, by its address.
  kGlooWork,
};

/// These take no lock. `remember` is false when the table has no room.
bool remember(PendingKind kind, Handle handle, const Pending& pending);
std::optional<Pending> recall(PendingKind kind, Handle handle);
/// Leaves alone what was remembered after `latest`: MPI has given the handle to another thread by then.
std::optional<Pending> forget(PendingKind kind, Handle handle, std::uint64_t latest = ~std::uint64_t{0});

/// Gives the record the number by which its end will be joined to it. It must be the lane's next record.
inline void mark_as_request(const Lane& lane, Record& record) {
  record.flags |= kRequest;
  record.link = std::uint64_t{lane.index} << 56 | lane.header->position;
}

/// Follows a request that `record` has started. False when it cannot be.
bool watch_request(Lane& lane, Handle handle, const Record& record, Communicator& communicator);

inline void watch_request(const Visit& visit, const void* request, Record& record,
                          Communicator& communicator) {
  if (watch_request(visit.lane(), handle_at(request), record, communicator)) return;
  record.flags |= kUnwatched;
  visit.amend(record);
}

/// Puts into a receive's record what really came.
void apply_status(Record& record, const Communicator& communicator, const Status& status);

inline Traffic message_traffic(const Record& record) {
  return (record.flags & kReceives) != 0 ? Traffic{0, record.bytes} : Traffic{record.bytes, 0};
}

/// Records a request's end. `status` may be null.
void finish_request(Lane& lane, Pending pending, std::uint64_t end, const void* status, std::uint8_t result);

}  // namespace paceline::recorder::mpi
