#include <algorithm>

#include "trace/analysis/diagnosis/failures.h"
#include "trace/live/live.h"

namespace paceline::trace {
namespace {

constexpr Nanoseconds kLeastStallOfLiveJob = 5 * kSecond;

/// The longest that the rank has gone without beginning or finishing an operation, once it was set up.
Nanoseconds longest_pause(const EventTable& table, const Rank& rank) {
  std::vector<Nanoseconds> connections;
  bool connects = false;
  for (const Operation& operation : rank.operations) {
    // The calls of a group return at once, and NCCL connects after the last.
    connects = operation.connects || (connects && operation.with_previous);
    if (connects) connections.push_back(operation.begin);
  }
  std::ranges::sort(connections);
  // A quiet communicator's kernels outlast the calls that a ring has dropped, and the gap after them is no
  // pause.
  const auto first_call = std::ranges::find_if(
      rank.operations, [](const Operation& each) { return each.timing != Timing::kDevice; });
  const Nanoseconds whole_from =
      rank.dropped > 0 && first_call != rank.operations.end() ? first_call->begin : 0;
  Nanoseconds longest = 0;
  const auto add = [&](Nanoseconds from, Nanoseconds to) {
    if (from < whole_from) return;
    const auto next = std::ranges::lower_bound(connections, from);
    if (next == connections.end() || *next >= to) longest = std::max(longest, to - from);
  };
  Nanoseconds previous = kNoTime;
  for (const Operation& operation : rank.operations) {
    if (operation.state == State::kUnfinished || operation.state == State::kFailed) continue;
    if (table.kind_of(operation) == OperationKind::kSetup) {
      previous = kNoTime;
      continue;
    }
    if (previous != kNoTime) add(previous, operation.begin);
    if (operation.end == kNoTime || operation.timing == Timing::kRequest ||
        std::ranges::binary_search(connections, operation.begin)) {
      previous = operation.begin;
    } else {
      add(operation.begin, operation.end);
      previous = operation.end;
    }
  }
  return longest;
}

}  // namespace

Patience::Patience(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options)
    : table_(table), graph_(graph), given_(options.hang_after) {
  if (!given_ && options.stopped == StopReason::kHang) given_ = 0;
}

Nanoseconds Patience::of_waiter(int rank) const {
  if (given_) return *given_;
  const Rank& record = table_.ranks.at(rank);
  const auto is_setup = [&](const Operation& each) { return table_.kind_of(each) == OperationKind::kSetup; };
  Nanoseconds least = kLeastStallOfEndedJob;
  if (is_running(rank))
    least = std::ranges::all_of(record.operations, is_setup) ? kLeastStallOfLongTask : kLeastStallOfLiveJob;
  return std::max(least, 2 * std::min(longest_pause(table_, record), kSureStall / 2));
}

Nanoseconds Patience::with(const std::vector<int>& awaited) const {
  const bool may_take_long =
      std::ranges::all_of(awaited, [&](int rank) { return is_connecting(rank) || is_elsewhere(rank); });
  return !given_ && may_take_long ? kLeastStallOfLongTask : 0;
}

bool Patience::is_connecting(int rank) const {
  return !graph_.final_state(rank).is_silent &&
         std::ranges::any_of(graph_.final_state(rank).stuck_in, [](const Operation* each) {
           return each->connects && each->state == State::kUnfinished;
         });
}

bool Patience::is_elsewhere(int rank) const {
  return is_running(rank) && (!graph_.is_stuck(rank) || graph_.goes_on(rank)) &&
         !graph_.final_state(rank).is_silent;
}

}  // namespace paceline::trace
