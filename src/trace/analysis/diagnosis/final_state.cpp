#include "trace/analysis/diagnosis/final_state.h"

#include <algorithm>

namespace paceline::trace {
namespace {

/// StuckQueues adds to each rank's `stuck_in` the oldest work that its device cannot get past, and the
/// collective that it polls for.
///
/// Where only the queueing is seen, that is inferred: an operation cannot finish when a partner never issued
/// its part, or has it queued behind another that cannot finish.
class StuckQueues {
 public:
  StuckQueues(const EventTable& table, std::vector<FinalState>& states)
      : table_(table), states_(states), queues_(states.size()) {
    for (const auto& [number, rank] : table.ranks) {
      // What a rank leaves behind as it exits was never waited for.
      const bool has_left = rank.ending.is_clean_exit() && table.source.logs_calls;
      if (final_state(number).is_known && !has_left) read_queue(number, rank);
    }
    while (!to_follow_.empty()) follow(to_follow_.extract(to_follow_.begin()).value());
  }

  void record() const {
    for (const auto& [number, rank] : table_.ranks) {
      const Queue& own = queues_[static_cast<std::size_t>(number)];
      std::vector<const Operation*>& stuck_in = final_state(number).stuck_in;
      if (own.polled_for != nullptr && stuck_in.empty()) stuck_in.push_back(own.polled_for);
      if (own.stuck.empty()) continue;
      const std::size_t end = end_of_batch(rank.operations, *own.stuck.begin());
      for (auto index = own.stuck.begin(); index != own.stuck.end() && *index < end; ++index) {
        stuck_in.push_back(&rank.operations[*index]);
      }
    }
  }

 private:
  struct Queue {
    /// The operations whose fate is unseen, by counter, as indices.
    std::map<CountKey, std::vector<std::uint32_t>> issued;
    std::set<std::size_t> stuck;
    /// From here on, the partners have been told that the rank cannot play its part.
    std::size_t followed_from = 0;
    const Operation* polled_for = nullptr;
  };

  FinalState& final_state(int rank) const { return states_[static_cast<std::size_t>(rank)]; }
  Queue& queue(int rank) { return queues_[static_cast<std::size_t>(rank)]; }
  bool is_known(int rank) const {
    return rank >= 0 && rank < table_.world_size && final_state(rank).is_known;
  }

  static std::size_t end_of_batch(const std::vector<Operation>& operations, std::size_t index) {
    std::size_t end = index + 1;
    while (end < operations.size() && operations[end].with_previous) ++end;
    return end;
  }

  void read_queue(int number, const Rank& rank) {
    Queue& own = queue(number);
    own.followed_from = rank.operations.size();
    for (std::uint32_t index = 0; index < rank.operations.size(); ++index) {
      const Operation& operation = rank.operations[index];
      if (operation.captured || operation.state == State::kCompleted || operation.state == State::kFailed)
        continue;
      if (!is_queued_work(operation)) {
        // A rank that polls for a collective is in no call.
        const bool may_be_polled = operation.timing == Timing::kRequest && own.polled_for == nullptr &&
                                   !table_.is_message(operation);
        if (may_be_polled && lacks_a_partner(number, operation)) own.polled_for = &operation;
        continue;
      }
      const bool is_unfinished = operation.state == State::kUnfinished;
      // The device's own account tells whether the rank has got this far.
      if (!is_unfinished &&
          (operation.watched || (rank.not_begun && operation.begin > rank.not_begun->begin)))
        continue;
      if (is_unfinished || lacks_a_partner(number, operation)) {
        mark(number, index);
      } else if (operation.sequence != kNoSequence) {
        own.issued[key_of(table_, operation)].push_back(index);
      }
    }
  }

  /// The first sequence number that `rank` is known not to have issued.
  std::uint64_t first_not_issued(int rank, const CountKey& key) const {
    if (!is_known(rank)) return kNoSequence;
    const auto& counts = final_state(rank).counts;
    if (const auto count = counts.find(key); count != counts.end()) return count->second.last_issued + 1;
    return table_.ranks.at(rank).dropped == 0 ? 0 : kNoSequence;
  }

  bool lacks_a_partner(int rank, const Operation& operation) {
    if (operation.sequence == kNoSequence) return false;
    const CountKey key = key_of(table_, operation);
    if (table_.is_message(operation)) {
      return operation.sequence >= first_not_issued(std::get<2>(key), other_end(rank, key));
    }
    const auto [first, is_new] = first_lacking_.try_emplace(key, kNoSequence);
    if (is_new) {
      for (const int member : table_.communicator_of(operation).members) {
        first->second = std::min(first->second, first_not_issued(member, key));
      }
    }
    return operation.sequence >= first->second;
  }

  void mark(int rank, std::size_t index) {
    Queue& own = queue(rank);
    own.stuck.insert(index);
    if (index == *own.stuck.begin()) to_follow_.insert(rank);
  }

  void mark_numbered(int rank, const CountKey& key, std::uint64_t sequence) {
    if (!is_known(rank)) return;
    const auto issued = queue(rank).issued.find(key);
    if (issued == queue(rank).issued.end()) return;
    const std::vector<Operation>& operations = table_.ranks.at(rank).operations;
    const auto index = std::ranges::partition_point(
        issued->second, [&](std::uint32_t at) { return operations[at].sequence < sequence; });
    if (index != issued->second.end()) mark(rank, *index);
  }

  /// What is queued behind the rank's oldest stuck operation holds up its partners in turn.
  void follow(int rank) {
    const std::vector<Operation>& operations = table_.ranks.at(rank).operations;
    const Operation& oldest = operations[*queue(rank).stuck.begin()];
    const std::size_t first = end_of_batch(operations, *queue(rank).stuck.begin());
    const std::size_t end = queue(rank).followed_from;
    queue(rank).followed_from = std::min(first, end);
    for (std::size_t index = first; index < end; ++index) {
      const Operation& operation = operations[index];
      if (operation.state != State::kIssued || operation.captured || operation.sequence == kNoSequence ||
          !is_queued_work(operation)) {
        continue;
      }
      // A device's operations are listed before all calls, also before those whose work is long done.
      if (operation.watched || (oldest.timing != operation.timing && operation.begin < oldest.begin))
        continue;
      const CountKey key = key_of(table_, operation);
      if (table_.is_message(operation)) {
        mark_numbered(std::get<2>(key), other_end(rank, key), operation.sequence);
        continue;
      }
      final_state(rank).counts[key].unfinished.insert(operation.sequence);
      std::uint64_t& told_from = first_told_.try_emplace(key, kNoSequence).first->second;
      if (operation.sequence >= told_from) continue;
      told_from = operation.sequence;
      for (const int member : table_.communicator_of(operation).members) {
        mark_numbered(member, key, operation.sequence);
      }
    }
  }

  const EventTable& table_;
  std::vector<FinalState>& states_;
  std::vector<Queue> queues_;
  std::set<int> to_follow_;
  /// For each counter of collectives, the first that a member never issued, and the first that one has
  /// queued.
  std::map<CountKey, std::uint64_t> first_lacking_;
  std::map<CountKey, std::uint64_t> first_told_;
};

/// A rank is silent after it has missed ten heartbeats, which a busy machine alone does not cause.
constexpr Nanoseconds kSilence = kSecond;

/// A collective without a number, such as MPI_Finalize, happens once.
std::uint64_t number_of(const Operation& operation) {
  return operation.sequence == kNoSequence ? 0 : operation.sequence;
}

/// A rank whose last operation failed was still waiting in it, as far as the others are concerned.
const Operation* final_failure(const EventTable& table, const Rank& rank) {
  const Operation* failure = nullptr;
  for (auto last = rank.operations.rbegin(); last != rank.operations.rend(); ++last) {
    if (last->state == State::kFailed) {
      failure = &*last;
    } else if (table.kind_of(*last) != OperationKind::kFinalize) {
      break;
    }
  }
  if (failure != nullptr) return failure;
  // Work that runs in the background can fail after later calls have come and gone.
  const auto earlier = std::ranges::find_if(rank.operations, [&](const Operation& each) {
    return each.state == State::kFailed && each.timing == Timing::kEnqueue &&
           each.end > rank.operations.back().begin;
  });
  return earlier != rank.operations.end() ? &*earlier : nullptr;
}

void count_operations(const EventTable& table, const Rank& rank, FinalState& state) {
  const Operation* failure = final_failure(table, rank);
  for (const Operation& operation : rank.operations) {
    if (failure == nullptr || &operation <= failure || operation.begin < failure->end) {
      const Nanoseconds ended = operation.state == State::kCompleted ? operation.end : kNoTime;
      state.last_active = std::max({state.last_active, operation.begin, ended});
    }
    if (table.is_message(operation) && (!is_queued_work(operation) || operation.sequence == kNoSequence))
      continue;
    FinalState::Count& count = state.counts[key_of(table, operation)];
    const std::uint64_t number = number_of(operation);
    count.last_issued = std::max(count.last_issued, number);
    if (operation.state == State::kUnfinished) count.unfinished.insert(number);
    if (operation.state == State::kIssued || operation.state == State::kFailed) {
      const bool lost_earlier = rank.dropped > 0 && table.source.logs_calls;
      count.first_unseen = std::min(count.first_unseen, lost_earlier ? 0 : number);
    }
  }
  for (const Progress& progress : rank.progress) {
    if (progress.last_issued == kNoSequence) continue;
    const auto [count, is_new] = state.counts.try_emplace({progress.communicator, -1, kNoRank});
    count->second.last_issued = std::max(count->second.last_issued, progress.last_issued);
    if (is_new && table.source.logs_calls) count->second.first_unseen = 0;
  }
}

/// The calls that the rank's threads are blocked in.
void add_open_calls(const EventTable& table, const Rank& rank, FinalState& state) {
  Nanoseconds last_done = kNoTime;
  for (const Operation& operation : rank.operations) {
    if (operation.state == State::kCompleted) last_done = std::max(last_done, operation.begin);
  }
  for (const Operation& operation : rank.operations) {
    // An open call that others have come and gone beside is a background thread's, and holds nothing up.
    if (operation.timing == Timing::kBlocking && operation.state == State::kUnfinished &&
        operation.begin >= last_done) {
      state.stuck_in.push_back(&operation);
    }
  }
  for (const Wait& wait : rank.waits) {
    if (wait.end != kNoTime || wait.operation >= rank.operations.size()) continue;
    const Operation& operation = rank.operations[wait.operation];
    if (operation.state != State::kUnfinished) continue;
    state.stuck_in.push_back(&operation);
    state.last_active = std::max(state.last_active, wait.begin);
  }
  if (const Operation* failure = final_failure(table, rank)) state.stuck_in.assign(1, failure);
}

}  // namespace

bool is_gloo(const EventTable& table, const Operation& operation) {
  return table.names[table.call_of(operation).name].starts_with("gloo:");
}

CountKey key_of(const EventTable& table, const Operation& operation) {
  const int kind = static_cast<int>(table.kind_of(operation));
  if (table.is_message(operation)) return {operation.communicator, kind, table.peer_of(operation)};
  const bool apart = operation.sequence == kNoSequence ||
                     table.communicator_of(operation).numbering == Numbering::kCountedByKind;
  return {operation.communicator, apart ? kind : -1, kNoRank};
}

CountKey other_end(int rank, const CountKey& key) {
  const bool sends = std::get<1>(key) == static_cast<int>(OperationKind::kSend);
  return {std::get<0>(key), static_cast<int>(sends ? OperationKind::kReceive : OperationKind::kSend), rank};
}

Stage FinalState::stage_of(const EventTable& table, const Operation& collective) const {
  const CountKey key = key_of(table, collective);
  const std::uint64_t number = number_of(collective);
  const auto is_same = [&](const Operation* own) {
    return number_of(*own) == number && key_of(table, *own) == key;
  };
  if (std::ranges::any_of(stuck_in, is_same)) return Stage::kInside;
  const auto count = counts.find(key);
  if (count == counts.end() || count->second.last_issued < number) return Stage::kNeverIssued;
  if (count->second.unfinished.contains(number)) return Stage::kQueued;
  return number >= count->second.first_unseen ? Stage::kIssued : Stage::kFinished;
}

std::vector<FinalState> final_states(const EventTable& table) {
  const auto is_unsettled = [](const Operation& operation) { return operation.state != State::kCompleted; };
  if (std::ranges::none_of(table.ranks, [&](const auto& each) {
        return std::ranges::any_of(each.second.operations, is_unsettled);
      })) {
    return {};
  }

  std::vector<FinalState> states(static_cast<std::size_t>(table.world_size));
  Nanoseconds last_heartbeat = 0;
  for (const auto& [number, rank] : table.ranks)
    last_heartbeat = std::max(last_heartbeat, rank.ending.last_alive);
  for (const auto& [number, rank] : table.ranks) {
    if (rank.cut_short) continue;
    FinalState& state = states[static_cast<std::size_t>(number)];
    state.is_known = true;
    count_operations(table, rank, state);
    add_open_calls(table, rank, state);
    const Ending& ending = rank.ending;
    state.is_silent = ending.heartbeat > 0 && ending.last_alive != kNoTime &&
                      ending.last_alive < state.last_active + kSilence &&
                      ending.last_alive < last_heartbeat - kSilence;
  }
  StuckQueues(table, states).record();
  const auto runs_beside = [&](const Operation* each) {
    return is_queued_work(*each) && is_gloo(table, *each);
  };
  for (const auto& [number, rank] : table.ranks) {
    FinalState& state = states[static_cast<std::size_t>(number)];
    if (!state.stuck_in.empty() && std::ranges::all_of(state.stuck_in, runs_beside))
      state.beside_work = rank.beside_work;
  }
  return states;
}

}  // namespace paceline::trace
