#include "trace/analysis/diagnosis/queues.h"

#include <algorithm>

namespace paceline::trace {
namespace {

class StuckQueues {
 public:
  StuckQueues(const EventTable& table, std::vector<Standing>& standings)
      : table_(table), standings_(standings), queues_(standings.size()) {
    for (const auto& [number, rank] : table.ranks) {
      // What a rank leaves behind as it exits was never waited for.
      const bool has_left = rank.ending.is_clean_exit() && table.source.logs_calls;
      if (standing(number).is_known && !has_left) read_queue(number, rank);
    }
    while (!to_follow_.empty()) follow(to_follow_.extract(to_follow_.begin()).value());
  }

  void record() const {
    for (const auto& [number, rank] : table_.ranks) {
      const Queue& own = queues_[static_cast<std::size_t>(number)];
      std::vector<const Operation*>& stuck_in = standing(number).stuck_in;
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

  Standing& standing(int rank) const { return standings_[static_cast<std::size_t>(rank)]; }
  Queue& queue(int rank) { return queues_[static_cast<std::size_t>(rank)]; }
  bool is_known(int rank) const { return rank >= 0 && rank < table_.world_size && standing(rank).is_known; }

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
                                   !is_point_to_point(table_.kind_of(operation));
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
    const auto& counts = standing(rank).counts;
    if (const auto count = counts.find(key); count != counts.end()) return count->second.last_issued + 1;
    return table_.ranks.at(rank).dropped == 0 ? 0 : kNoSequence;
  }

  bool lacks_a_partner(int rank, const Operation& operation) {
    if (operation.sequence == kNoSequence) return false;
    const CountKey key = key_of(table_, operation);
    if (is_point_to_point(table_.kind_of(operation))) {
      return operation.sequence >= first_not_issued(std::get<2>(key), other_end(rank, key));
    }
    const auto [first, is_new] = first_lacking_.try_emplace(key, kNoSequence);
    if (is_new) {
      for (const int member : table_.communicators[operation.communicator].members) {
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
      if (is_point_to_point(table_.kind_of(operation))) {
        mark_numbered(std::get<2>(key), other_end(rank, key), operation.sequence);
        continue;
      }
      standing(rank).counts[key].unfinished.insert(operation.sequence);
      std::uint64_t& told_from = first_told_.try_emplace(key, kNoSequence).first->second;
      if (operation.sequence >= told_from) continue;
      told_from = operation.sequence;
      for (const int member : table_.communicators[operation.communicator].members) {
        mark_numbered(member, key, operation.sequence);
      }
    }
  }

  const EventTable& table_;
  std::vector<Standing>& standings_;
  std::vector<Queue> queues_;
  std::set<int> to_follow_;
  /// For each counter of collectives, the first that a member never issued, and the first that one has
  /// queued.
  std::map<CountKey, std::uint64_t> first_lacking_;
  std::map<CountKey, std::uint64_t> first_told_;
};

}  // namespace

void add_stuck_queues(const EventTable& table, std::vector<Standing>& standings) {
  StuckQueues(table, standings).record();
}

}  // namespace paceline::trace
