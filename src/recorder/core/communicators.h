#pragma once

#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>

#include "recorder/core/system.h"
#include "recorder/layout.h"

namespace paceline::recorder {

/// Communicator is what this process knows of a communicator. It is never freed, since requests and events
/// may outlive it.
struct Communicator {
  CommunicatorEntry* entry;
  std::uint16_t number;
  int rank;
  int size;
  /// The ranks that a call can name: in an MPI intercommunicator the other group, else all.
  int first_peer;
  int peers;
  bool two_groups;
  /// A count of sends and one of receives for each position.
  std::uint64_t* pairs;
  int pair_capacity;

  /// Communicators of one origin differ by their ordinal.
  std::uint64_t origin;
  std::uint64_t ordinal;
  std::uint64_t splits;
  /// For each Role of collective, a bit for each power of two at which it has been issued.
  mutable std::uint64_t sizes_used[static_cast<std::size_t>(Role::kSend)];

  /// Libraries forbid two threads to issue collectives on one communicator at once.
  [[gnu::always_inline]] std::uint64_t next_collective() const { return entry->collectives++; }

  /// `step` is 1, or -1 to take a number back.
  std::uint64_t next_message(int position, bool receives, std::int64_t step = 1) const {
    if (position < 0 || position >= pair_capacity) return kUnnumbered;
    return fetch_add(pairs[2 * position + (receives ? 1 : 0)], step);
  }
};

/// Null when the file has no room for another.
Communicator* add_communicator(Library library, std::string_view name, const Communicator* parent = nullptr);
/// Null for a number that was not given out.
Communicator* communicator_numbered(std::uint64_t number);

void set_shape(Communicator& communicator, int rank, int size);
/// For a communicator of unknown size.
void reserve_pairs(Communicator& communicator, int positions);

/// Gives an identity that all members arrive at without talking: they agree on `origin`, and each has made as
/// many communicators of that origin before. `holder` tells apart the members that share a process.
void set_identity(Communicator& communicator, std::uint64_t origin, int holder = 0);
/// For when the members have nothing to agree on.
void set_anonymous(Communicator& communicator);

/// Writes the members down, and returns their hash.
std::uint64_t set_members(const Communicator& communicator, std::span<const int> world_ranks);

/// What a library says overrides the launcher's variables, unless it knows of no other process.
void set_world(int rank, int size);

/// Fills in the record of an operation that has one count and one of NCCL's types on every rank, numbers it,
/// and returns the bytes that it moves. `record.function` must be set already.
inline Traffic describe_operation(Record& record, const Communicator& communicator, std::uint64_t count,
                                  int type, int reduction, int root_or_peer) {
  const Role role = info_of(record.function).role;
  const bool is_message = role == Role::kSend || role == Role::kReceive;
  const bool has_root =
      role == Role::kBroadcast || role == Role::kReduce || role == Role::kGather || role == Role::kScatter;
  const bool reduces = role == Role::kAllReduce || role == Role::kReduce || role == Role::kReduceScatter;
  if (role != Role::kBarrier) {
    record.count = count;
    if (type >= 0 && type < std::ssize(kNcclTypes)) {
      record.type = static_cast<std::uint8_t>(type + 1);
      record.bytes = count * kNcclTypes[type].bytes;
    } else {
      record.flags |= kUnknownSize;
    }
  }
  // Higher values are handles, which differ between ranks.
  if (reduces && reduction >= 0 && reduction < std::ssize(kNcclReductions))
    record.reduction = static_cast<std::uint8_t>(reduction + 1);
  if (is_message || has_root) record.peer = root_or_peer;
  if (role == Role::kReceive) record.flags |= kReceives;
  record.sequence = is_message ? communicator.next_message(root_or_peer, role == Role::kReceive)
                               : communicator.next_collective();
  return even_traffic(role, record.bytes, communicator.size, root_or_peer == communicator.rank);
}

}  // namespace paceline::recorder
