#include "trace/analysis/traffic.h"

namespace paceline::trace {

Traffic traffic_of(const EventTable& table, int rank, const Operation& operation) {
  using enum OperationKind;
  const Call& call = table.call_of(operation);
  if (call.kind == kBarrier || call.kind == kSetup || call.kind == kFinalize || call.kind == kProbe)
    return {0, 0};
  if (operation.bytes == kUnknownBytes) return {};
  const std::uint64_t one = operation.bytes;
  if (call.uneven) return {.sent = one};

  const Communicator& communicator = table.communicators[operation.communicator];
  std::optional<std::uint64_t> all;
  if (!communicator.members.empty()) all = one * communicator.members.size();
  const int root = communicator.rank_at(operation.peer);
  const auto by_role = [&](std::optional<std::uint64_t> at_root, std::uint64_t elsewhere) {
    return root == kNoRank ? std::nullopt : root == rank ? at_root : elsewhere;
  };
  switch (call.kind) {
    case kAllReduce:
    case kScan:
      return {one, one};
    case kAllGather:
      return {one, all};
    case kReduceScatter:
      return {all, one};
    case kAllToAll:
      return {all, all};
    case kBroadcast:
      return {by_role(one, 0), by_role(0, one)};
    case kReduce:
      return {one, by_role(one, 0)};
    case kGather:
      return {one, by_role(all, 0)};
    case kScatter:
      return {by_role(all, 0), one};
    case kSend:
      return {one, 0};
    case kReceive:
      return {0, one};
    default:
      return {};
  }
}

}  // namespace paceline::trace
