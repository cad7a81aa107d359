#include "trace/analysis/straggler/untimed.h"

#include <algorithm>
#include <map>
#include <span>

#include "stats/random.h"

namespace paceline::trace {
namespace {

/// Queueing takes microseconds, and connecting from tenths of a second to many seconds.
constexpr Nanoseconds kLeastTimeToConnect = 50 * kMillisecond;
/// Untimed calls are a part of the program's step when there are this many, and one in `kRarestHabit` calls.
constexpr std::size_t kLeastForHabit = 4;
constexpr std::size_t kRarestHabit = 10;

/// Pairs a rank's calls with its device's operations. The two number their communicators apart, and either
/// may have lost its oldest events, so they are paired by their members, their kind and their order in time.
class CallPairing {
 public:
  CallPairing(const EventTable& table, int number)
      : table_(table), number_(number), rank_(table.ranks.at(number)) {}

  Untimed find() {
    std::vector<const Operation*> in_order;
    for (const Operation& operation : rank_.operations) {
      if (can_wait(operation)) in_order.push_back(&operation);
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
      // The end of such an operation was lost.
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

  bool can_wait(const Operation& operation) const {
    const Communicator& communicator = table_.communicators[operation.communicator];
    if (is_point_to_point(table_.kind_of(operation))) return communicator.rank_at(operation.peer) != number_;
    return communicator.members.size() != 1 && (operation.bytes != 0 || operation.timing != Timing::kEnqueue);
  }

  std::uint64_t members_of(const Operation& operation) {
    const auto [known, is_new] = members_.try_emplace(operation.communicator, 0);
    if (is_new) {
      for (const int member : table_.communicators[operation.communicator].members)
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

}  // namespace

Untimed find_untimed(const EventTable& table, int rank) {
  const auto lacks_times = [](const Operation& operation) {
    return operation.timing == Timing::kEnqueue || operation.state == State::kIssued;
  };
  return std::ranges::any_of(table.ranks.at(rank).operations, lacks_times) ? CallPairing(table, rank).find()
                                                                           : Untimed{};
}

}  // namespace paceline::trace
