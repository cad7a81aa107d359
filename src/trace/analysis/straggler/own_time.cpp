#include "trace/analysis/straggler/own_time.h"

#include <algorithm>
#include <map>
#include <span>

#include "stats/random.h"

namespace paceline::trace {
namespace {

/// Untimed is the work that a rank queued for its device, and whose times the trace lacks. A rank that waits
/// in such work looks busy, so a victim would be taken for the straggler.
struct Untimed {
  /// When such work may have run. They are in no order, and may overlap.
  std::vector<Stretch> stretches;
  /// The long first calls in which the library made its connections.
  std::vector<Stretch> connecting;
  /// The share of the calls that lack the device's times, from the first that has them.
  double share_of_calls = 0;
  /// A graph may have gone on being replayed, without calls, after the last operation in the trace.
  bool may_replay_unseen = false;
};

/// Queueing takes microseconds, and connecting from tenths of a second to many seconds.
constexpr Nanoseconds kLeastTimeToConnect = 50 * kMillisecond;
/// Untimed calls are a part of the program's step when there are this many, and one in `kRarestHabit` calls.
constexpr std::size_t kLeastForHabit = 4;
constexpr std::size_t kRarestHabit = 10;

/// CallPairing pairs a rank's calls with its device's operations. The two number their communicators apart,
/// and either may have lost its oldest events, so they are paired by their members, their kind and their
/// order in time.
class CallPairing {
 public:
  CallPairing(const EventTable& table, int number)
      : table_(table), number_(number), rank_(table.ranks.at(number)) {}

  Untimed find() {
    std::vector<const Operation*> in_order;
    for (const Operation& operation : rank_.operations) {
      if (table_.involves_peers(number_, operation)) in_order.push_back(&operation);
    }
    std::ranges::stable_sort(in_order, {}, [](const Operation* each) {
      return std::pair(each->begin, each->timing != Timing::kEnqueue);
    });
    for (const Operation* operation : in_order) take(*operation);
    std::ranges::sort(paired_calls_);
    for (const auto& [key, stream] : streams_) mark_untimed_calls(stream);
    for (const auto& [members, graph] : graphs_) {
      untimed_.stretches.emplace_back(std::max(graph.captured, graph.last_run), kLatestTime);
      untimed_.may_replay_unseen |= graph.is_mixed_with_calls || graph.last_run == kNoTime;
    }
    for (const Operation* operation : in_order) {
      // A device's operation that stays kIssued has lost the record of its end.
      if (operation->timing == Timing::kDevice && operation->state == State::kIssued)
        untimed_.stretches.emplace_back(operation->begin, next_timed(operation->begin));
    }
    // A rank that has connected waits for the others in its next operation.
    for (Stretch& stretch : untimed_.connecting) {
      const auto next = std::ranges::lower_bound(timed_, stretch.first, {}, &Operation::begin);
      if (next != timed_.end()) stretch.second = std::max(stretch.second, (*next)->end);
    }
    if (!paired_runs_.empty()) {
      untimed_.share_of_calls = static_cast<double>(later_untimed_calls_) /
                                static_cast<double>(later_untimed_calls_ + paired_runs_.size());
    }
    return std::move(untimed_);
  }

 private:
  struct QueuedCall {
    Nanoseconds begin;
    /// Its place among the calls of its stream.
    std::size_t place;
  };
  /// The calls of one kind among the same members.
  struct Stream {
    std::size_t calls = 0;
    std::vector<QueuedCall> unpaired;
  };
  struct Graph {
    Nanoseconds captured;
    Nanoseconds last_run = kNoTime;
    bool is_mixed_with_calls = false;
  };

  std::uint64_t members_of(const Operation& operation) {
    const auto [known, is_new] = members_.try_emplace(operation.communicator, 0);
    if (is_new) {
      for (const int member : table_.communicator_of(operation).members)
        known->second += stats::mix(0, static_cast<std::uint64_t>(member));
    }
    return known->second;
  }

  void take(const Operation& operation) {
    if (operation.timing != Timing::kEnqueue) timed_.push_back(&operation);
    if (operation.timing != Timing::kEnqueue && operation.timing != Timing::kDevice) return;
    const std::uint64_t members = members_of(operation);
    Stream& stream = streams_[{members, table_.kind_of(operation)}];
    const auto graph = graphs_.find(members);
    if (operation.timing == Timing::kDevice) {
      last_run_ = operation.begin;
      if (graph != graphs_.end()) graph->second.last_run = operation.begin;
      if (stream.unpaired.empty()) return;
      // Taking the latest call leaves the earliest ones unpaired, which errs towards distrust.
      paired_calls_.push_back(stream.unpaired.back().begin);
      paired_runs_.push_back(operation.begin);
      stream.unpaired.pop_back();
      return;
    }
    if (operation.connects && operation.end >= operation.begin + kLeastTimeToConnect)
      untimed_.connecting.emplace_back(operation.begin, operation.end);
    if (operation.captured) {
      graphs_.try_emplace(members, Graph{operation.begin});
    } else {
      if (graph != graphs_.end()) graph->second.is_mixed_with_calls = true;
      stream.unpaired.push_back({operation.begin, stream.calls++});
    }
  }

  Nanoseconds next_timed(Nanoseconds time) const {
    const auto next = std::ranges::upper_bound(timed_, time, {}, &Operation::begin);
    return next == timed_.end() ? kLatestTime : (*next)->begin;
  }

  /// A device has passed a call when it begins the work of a later one.
  Nanoseconds passed(Nanoseconds call) const {
    const auto earlier =
        static_cast<std::size_t>(std::ranges::upper_bound(paired_calls_, call) - paired_calls_.begin());
    return std::max(next_timed(call), earlier < paired_runs_.size() ? paired_runs_[earlier] : kNoTime);
  }

  void mark_untimed_calls(const Stream& stream) {
    // The calls that a device has yet to reach say nothing of the time before them.
    const std::span<const QueuedCall> calls = stream.unpaired;
    const auto ahead = std::ranges::upper_bound(calls, last_run_, {}, &QueuedCall::begin);
    for (const auto part : {std::span(calls.begin(), ahead), std::span(ahead, calls.end())}) {
      for (const QueuedCall& call : part) {
        untimed_.stretches.emplace_back(call.begin, passed(call.begin));
        if (!paired_runs_.empty() && call.begin > paired_runs_.front()) ++later_untimed_calls_;
      }
      // Work on another stream can be waited for at any later point of the step.
      if (part.size() >= kLeastForHabit &&
          kRarestHabit * part.size() > part.back().place - part.front().place) {
        const bool may_be_older = rank_.dropped > 0 && part.front().place < kRarestHabit;
        untimed_.stretches.emplace_back(may_be_older ? 0 : part.front().begin, passed(part.back().begin));
      }
    }
  }

  const EventTable& table_;
  int number_;
  const Rank& rank_;
  Untimed untimed_;
  std::map<CommunicatorId, std::uint64_t> members_;
  std::map<std::pair<std::uint64_t, OperationKind>, Stream> streams_;
  std::map<std::uint64_t, Graph> graphs_;
  std::vector<const Operation*> timed_;
  /// These hold the times at which operations began.
  std::vector<Nanoseconds> paired_calls_;
  std::vector<Nanoseconds> paired_runs_;
  Nanoseconds last_run_ = kNoTime;
  std::size_t later_untimed_calls_ = 0;
};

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
    if (is_setup_or_finalize(table.kind_of(operation)) || operation.end < operation.begin) continue;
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
  const auto lacks_times = [](const Operation& operation) {
    return operation.timing == Timing::kEnqueue || operation.state == State::kIssued;
  };
  Untimed untimed;
  if (std::ranges::any_of(rank.operations, lacks_times)) untimed = CallPairing(table, number).find();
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
    const bool blocks =
        operation.timing != Timing::kRequest || (!was_awaited[index] && !table.is_message(operation));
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
