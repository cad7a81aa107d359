#pragma once

#include <cstdint>
#include <iterator>

#include "recorder/core/communicators.h"

namespace paceline::recorder {

/// Fills in an operation that is given in NCCL's terms, and numbers it. Its function is set already.
inline Traffic describe_even(Record& record, const Communicator& communicator, std::uint64_t count, int type,
                             int reduction, int root_or_peer) {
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
