#include "trace/analysis/diagnosis/standing.h"

#include <algorithm>

#include "trace/analysis/diagnosis/queues.h"

namespace paceline::trace {
namespace {

/// Ten heartbeats, which even a busy machine manages.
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

void count_operations(const EventTable& table, const Rank& rank, Standing& standing) {
  const Operation* failure = final_failure(table, rank);
  for (const Operation& operation : rank.operations) {
    if (failure == nullptr || &operation <= failure || operation.begin < failure->end) {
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
      const bool lost_earlier = rank.dropped > 0 && table.source.logs_calls;
      count.first_unseen = std::min(count.first_unseen, lost_earlier ? 0 : number);
    }
  }
  for (const Progress& progress : rank.progress) {
    if (progress.last_issued == kNoSequence) continue;
    const auto [count, is_new] = standing.counts.try_emplace({progress.communicator, -1, kNoRank});
    count->second.last_issued = std::max(count->second.last_issued, progress.last_issued);
    if (is_new && table.source.logs_calls) count->second.first_unseen = 0;
  }
}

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

}  // namespace

bool is_gloo(const EventTable& table, const Operation& operation) {
  return table.names[table.call_of(operation).name].starts_with("gloo:");
}

CountKey key_of(const EventTable& table, const Operation& operation) {
  const Communicator& communicator = table.communicators[operation.communicator];
  const OperationKind kind = table.kind_of(operation);
  if (is_point_to_point(kind)) {
    return {operation.communicator, static_cast<int>(kind), communicator.rank_at(operation.peer)};
  }
  const bool apart = operation.sequence == kNoSequence || communicator.numbering == Numbering::kCountedByKind;
  return {operation.communicator, apart ? static_cast<int>(kind) : -1, kNoRank};
}

CountKey other_end(int rank, const CountKey& key) {
  const bool sends = std::get<1>(key) == static_cast<int>(OperationKind::kSend);
  return {std::get<0>(key), static_cast<int>(sends ? OperationKind::kReceive : OperationKind::kSend), rank};
}

Stage Standing::stage_of(const EventTable& table, const Operation& collective) const {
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

  for (const auto& [number, rank] : table.ranks) {
    Standing& standing = standings[static_cast<std::size_t>(number)];
    if (!standing.is_known) continue;
    add_open_calls(table, rank, standing);
    const Ending& ending = rank.ending;
    standing.is_silent = ending.heartbeat > 0 && ending.last_alive != kNoTime &&
                         ending.last_alive < standing.last_active + kSilence &&
                         ending.last_alive < last_heartbeat - kSilence;
  }
  add_stuck_queues(table, standings);
  const auto runs_beside = [&](const Operation* each) {
    return is_queued_work(*each) && is_gloo(table, *each);
  };
  for (const auto& [number, rank] : table.ranks) {
    Standing& standing = standings[static_cast<std::size_t>(number)];
    if (!standing.stuck_in.empty() && std::ranges::all_of(standing.stuck_in, runs_beside))
      standing.beside_work = rank.beside_work;
  }
  return standings;
}

}  // namespace paceline::trace
