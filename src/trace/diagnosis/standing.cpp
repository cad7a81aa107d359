#include "trace/diagnosis/standing.h"

#include <algorithm>

namespace paceline::trace {
namespace {

/// Ten heartbeats, which even a busy machine manages.
constexpr Nanoseconds kSilence = kSecond;

using Key = Standing::CountKey;

Key key_of(const EventTable& table, const Operation& operation) {
  const Communicator& communicator = table.communicators[operation.communicator];
  const OperationKind kind = table.kind_of(operation);
  if (is_point_to_point(kind)) {
    return {operation.communicator, static_cast<int>(kind), communicator.rank_at(operation.peer)};
  }
  const bool apart = operation.sequence == kNoSequence || communicator.numbering == Numbering::kCountedByKind;
  return {operation.communicator, apart ? static_cast<int>(kind) : -1, kNoRank};
}

/// A collective without a number, such as MPI_Finalize, happens once.
std::uint64_t number_of(const Operation& operation) {
  return operation.sequence == kNoSequence ? 0 : operation.sequence;
}

bool is_queued_work(const Operation& operation) {
  return operation.timing == Timing::kEnqueue || operation.timing == Timing::kDevice;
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
  return failure;
}

void count_operations(const EventTable& table, const Rank& rank, Standing& standing) {
  const Operation* failure = final_failure(table, rank);
  for (const Operation& operation : rank.operations) {
    if (failure == nullptr || &operation <= failure) {
      const Nanoseconds ended = operation.state == State::kCompleted ? operation.end : kNoTime;
      standing.last_active = std::max({standing.last_active, operation.begin, ended});
    }
    const bool is_message = is_point_to_point(table.kind_of(operation));
    if (is_message && (!is_queued_work(operation) || operation.sequence == kNoSequence)) continue;
    Standing::Count& count = standing.counts[key_of(table, operation)];
    const std::uint64_t number = number_of(operation);
    count.last_issued = std::max(count.last_issued, number);
    if (operation.state == State::kUnfinished) count.unfinished.insert(number);
    if (operation.state == State::kIssued || operation.state == State::kFailed) {
      const bool lost_earlier = rank.dropped > 0 && table.source == Source::kNative;
      count.first_unseen = std::min(count.first_unseen, lost_earlier ? 0 : number);
    }
  }
  for (const Progress& progress : rank.progress) {
    if (progress.last_issued == kNoSequence) continue;
    const auto [count, is_new] = standing.counts.try_emplace({progress.communicator, -1, kNoRank});
    count->second.last_issued = std::max(count->second.last_issued, progress.last_issued);
    if (is_new && table.source == Source::kNative) count->second.first_unseen = 0;
  }
}

/// Answers whether an operation cannot have finished, because a known partner never issued its part.
class Laggards {
 public:
  Laggards(const EventTable& table, const std::vector<Standing>& standings)
      : table_(table), standings_(standings) {}

  bool hold_up(int rank, const Operation& operation) {
    if (operation.sequence == kNoSequence) return false;
    const OperationKind kind = table_.kind_of(operation);
    if (is_point_to_point(kind)) return holds_up_message(rank, operation, kind);
    const Key key = key_of(table_, operation);
    const auto [first_missing, is_new] = first_missing_.try_emplace(key, kNoSequence);
    if (is_new) first_missing->second = first_that_a_member_lacks(key);
    return operation.sequence >= first_missing->second;
  }

 private:
  std::uint64_t first_that_a_member_lacks(const Key& key) const {
    std::uint64_t first = kNoSequence;
    for (const int member : table_.communicators[std::get<0>(key)].members) {
      if (member < 0 || member >= table_.world_size) continue;
      const Standing& standing = standings_[static_cast<std::size_t>(member)];
      if (!standing.is_known) continue;
      if (const auto count = standing.counts.find(key); count != standing.counts.end()) {
        first = std::min(first, count->second.last_issued + 1);
      } else if (table_.ranks.at(member).dropped == 0) {
        first = 0;
      }
    }
    return first;
  }

  bool holds_up_message(int rank, const Operation& operation, OperationKind kind) const {
    const int peer = table_.communicators[operation.communicator].rank_at(operation.peer);
    if (peer < 0 || peer >= table_.world_size || !is_queued_work(operation)) return false;
    const Standing& standing = standings_[static_cast<std::size_t>(peer)];
    if (!standing.is_known) return false;
    const auto other_end = kind == OperationKind::kSend ? OperationKind::kReceive : OperationKind::kSend;
    const auto count = standing.counts.find({operation.communicator, static_cast<int>(other_end), rank});
    if (count == standing.counts.end()) return table_.ranks.at(peer).dropped == 0;
    return count->second.last_issued < operation.sequence;
  }

  const EventTable& table_;
  const std::vector<Standing>& standings_;
  std::map<Key, std::uint64_t> first_missing_;
};

/// The calls that the rank's threads are blocked in.
void add_open_calls(const EventTable& table, const Rank& rank, Standing& standing) {
  Nanoseconds last_done = kNoTime;
  for (const Operation& operation : rank.operations) {
    if (operation.state == State::kCompleted) last_done = std::max(last_done, operation.begin);
  }
  for (const Operation& operation : rank.operations) {
    // An open call that others have come and gone beside is a background thread's, and holds nothing up.
    if (operation.timing == Timing::kBlocking && operation.state == State::kUnfinished &&
        operation.begin >= last_done) {
      standing.stuck_in.push_back(&operation);
    }
  }
  for (const Wait& wait : rank.waits) {
    if (wait.end != kNoTime || wait.operation >= rank.operations.size()) continue;
    const Operation& operation = rank.operations[wait.operation];
    if (operation.state != State::kUnfinished) continue;
    standing.stuck_in.push_back(&operation);
    standing.last_active = std::max(standing.last_active, wait.begin);
  }
  if (const Operation* failure = final_failure(table, rank)) standing.stuck_in = {failure};
}

/// The oldest work that has not finished on a device, with what was launched together with it.
void add_oldest_queued(int number, const Rank& rank, Laggards& laggards, Standing& standing) {
  const auto is_stuck = [&](const Operation& operation) {
    if (operation.captured) return false;
    if (!is_queued_work(operation)) {
      // A rank that polls for a collective is in no call.
      return operation.timing == Timing::kRequest && operation.state == State::kUnfinished &&
             laggards.hold_up(number, operation);
    }
    return operation.state == State::kUnfinished ||
           (operation.state == State::kIssued && laggards.hold_up(number, operation));
  };
  auto next = std::ranges::find_if(rank.operations, is_stuck);
  if (next == rank.operations.end() || (!is_queued_work(*next) && !standing.stuck_in.empty())) return;
  do {
    if (is_stuck(*next)) standing.stuck_in.push_back(&*next);
  } while (++next != rank.operations.end() && next->with_previous);
}

}  // namespace

Stage Standing::stage_of(const EventTable& table, const Operation& collective) const {
  const Key key = key_of(table, collective);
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

std::vector<Standing> find_standings(const EventTable& table) {
  const auto is_unsettled = [](const Operation& operation) { return operation.state != State::kCompleted; };
  if (std::ranges::none_of(table.ranks, [&](const auto& each) {
        return std::ranges::any_of(each.second.operations, is_unsettled);
      })) {
    return {};
  }

  std::vector<Standing> standings(static_cast<std::size_t>(table.world_size));
  Nanoseconds last_heartbeat = 0;
  for (const auto& [number, rank] : table.ranks) {
    Standing& standing = standings[static_cast<std::size_t>(number)];
    standing.is_known = !rank.cut_short;
    if (standing.is_known) count_operations(table, rank, standing);
    last_heartbeat = std::max(last_heartbeat, rank.ending.last_alive);
  }

  Laggards laggards(table, standings);
  for (const auto& [number, rank] : table.ranks) {
    Standing& standing = standings[static_cast<std::size_t>(number)];
    const Ending& ending = rank.ending;
    const bool left_content =
        ending.fate == Fate::kExited && ending.code == 0 && final_failure(table, rank) == nullptr;
    if (!standing.is_known) continue;
    add_open_calls(table, rank, standing);
    // What a rank leaves behind as it exits was never waited for. An open call was cut off by a signal's
    // handler.
    if (!left_content) add_oldest_queued(number, rank, laggards, standing);
    standing.is_silent = ending.heartbeat > 0 && ending.last_alive != kNoTime &&
                         ending.last_alive < standing.last_active + kSilence &&
                         ending.last_alive < last_heartbeat - kSilence;
  }
  return standings;
}

}  // namespace paceline::trace
