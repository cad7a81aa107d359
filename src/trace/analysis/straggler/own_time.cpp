#include "trace/analysis/straggler/own_time.h"

#include <algorithm>

#include "trace/analysis/straggler/untimed.h"

namespace paceline::trace {
namespace {

std::vector<Nanoseconds> own_times_of(const EventTable& table, const Rank& rank) {
  struct Block {
    Nanoseconds begin;
    Nanoseconds end;
    Nanoseconds blocked_before;
  };
  std::vector<Block> blocks = {{kNoTime, kNoTime, 0}};
  for (const auto& [begin, end] : blocked_stretches(table, rank)) {
    Block& last = blocks.back();
    if (begin <= last.end) {
      last.end = std::max(last.end, end);
    } else {
      blocks.push_back({begin, end, last.blocked_before + (last.end - last.begin)});
    }
  }

  std::vector<Nanoseconds> own;
  own.reserve(rank.operations.size());
  auto block = blocks.begin();
  for (const Operation& operation : rank.operations) {
    if (operation.begin < block->begin) {
      block = std::ranges::upper_bound(blocks, operation.begin, {}, &Block::begin) - 1;
    }
    while (block + 1 != blocks.end() && block[1].begin <= operation.begin) ++block;
    own.push_back(operation.begin - block->blocked_before -
                  (std::min(operation.begin, block->end) - block->begin));
  }
  return own;
}

/// The first operation's own length is left out, since the ranks come to it from their start-up.
Stretch working_stretch(const EventTable& table, const Rank& rank) {
  Stretch working{kLatestTime, 0};
  for (const Operation& operation : rank.operations) {
    const OperationKind kind = table.kind_of(operation);
    if (kind == OperationKind::kSetup || kind == OperationKind::kFinalize || operation.end < operation.begin)
      continue;
    working = {std::min(working.first, operation.end), std::max(working.second, operation.end)};
  }
  return working;
}

std::vector<Stretch> joined(std::vector<Stretch> stretches) {
  std::ranges::sort(stretches);
  std::vector<Stretch> apart;
  for (const Stretch& stretch : stretches) {
    if (apart.empty() || stretch.first > apart.back().second) apart.push_back(stretch);
    apart.back().second = std::max(apart.back().second, stretch.second);
  }
  return apart;
}

Nanoseconds length_within(const std::vector<Stretch>& apart, Stretch bounds) {
  Nanoseconds length = 0;
  for (const auto& [begin, end] : apart)
    length += std::max<Nanoseconds>(0, std::min(end, bounds.second) - std::max(begin, bounds.first));
  return length;
}

OwnTime measure_own_time(const EventTable& table, int number, const Rank& rank) {
  Untimed untimed = find_untimed(table, number);
  Stretch working = working_stretch(table, rank);
  if (untimed.may_replay_unseen)
    working.second = std::max({working.second, rank.ending.time, rank.ending.last_alive});
  const Nanoseconds connecting = length_within(joined(untimed.connecting), working);
  untimed.stretches.insert(untimed.stretches.end(), untimed.connecting.begin(), untimed.connecting.end());

  OwnTime time{.so_far = own_times_of(table, rank),
               .unknown = joined(std::move(untimed.stretches)),
               .active = std::max<Nanoseconds>(working.second - working.first - connecting, 1)};
  // A host can queue in a moment what its device then works on for long, so calls count as well as time.
  time.untimed_share = std::max(untimed.share_of_calls,
                                static_cast<double>(length_within(time.unknown, working) - connecting) /
                                    static_cast<double>(time.active));
  return time;
}

}  // namespace

bool shows_waiting(const Rank& rank) {
  const auto count = [&](Timing timing) {
    return std::ranges::count_if(rank.operations, [&](const Operation& operation) {
      return operation.timing == timing && operation.state != State::kUnfinished && !operation.captured;
    });
  };
  // A trace with both has each operation twice.
  const auto unseen = count(Timing::kEnqueue) - 2 * count(Timing::kDevice);
  return 10 * unseen <= std::ssize(rank.operations);
}

std::vector<Stretch> blocked_stretches(const EventTable& table, const Rank& rank) {
  std::vector<Stretch> stretches;
  stretches.reserve(rank.operations.size() + rank.waits.size());
  std::vector<bool> was_awaited(rank.operations.size());
  for (const Wait& wait : rank.waits) {
    if (wait.end > wait.begin) stretches.emplace_back(wait.begin, wait.end);
    if (wait.operation < was_awaited.size()) was_awaited[wait.operation] = true;
  }
  for (std::size_t index = 0; index < rank.operations.size(); ++index) {
    const Operation& operation = rank.operations[index];
    if (operation.timing == Timing::kEnqueue) continue;
    // A collective that ended with no wait was polled for.
    const bool blocks = operation.timing != Timing::kRequest ||
                        (!was_awaited[index] && !is_point_to_point(table.kind_of(operation)));
    if (blocks && operation.end > operation.begin) stretches.emplace_back(operation.begin, operation.end);
  }
  if (!std::ranges::is_sorted(stretches)) std::ranges::sort(stretches);
  return stretches;
}

bool OwnTime::is_known(Stretch stretch) const {
  const auto next = std::ranges::upper_bound(unknown, stretch.first, {}, &Stretch::second);
  return next == unknown.end() || next->first >= stretch.second;
}

OwnTimes measure_own_times(const EventTable& table) {
  OwnTimes times(static_cast<std::size_t>(table.world_size));
  for (const auto& [number, rank] : table.ranks)
    times[static_cast<std::size_t>(number)] = measure_own_time(table, number, rank);
  return times;
}

}  // namespace paceline::trace
