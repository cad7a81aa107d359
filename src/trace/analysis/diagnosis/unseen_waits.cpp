#include "trace/analysis/diagnosis/unseen_waits.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace paceline::trace {
namespace {

/// A rank that has lagged at so many collectives in a row lags by habit.
constexpr std::size_t kLeastHabit = 4;

bool is_unseen(const Operation& operation) {
  return operation.timing == Timing::kEnqueue && operation.state == State::kIssued && !operation.watched;
}

/// The others that take part in the last batch of unseen work that the rank's GPU can have reached.
std::set<int> partners_in_last_batch(const EventTable& table, int number) {
  const Rank& rank = table.ranks.at(number);
  std::set<int> partners;
  for (const Operation& operation : std::views::reverse(rank.operations)) {
    if (operation.timing != Timing::kEnqueue || (rank.not_begun && operation.begin > rank.not_begun->begin))
      continue;
    if (is_unseen(operation)) {
      const Communicator& communicator = table.communicators[operation.communicator];
      if (is_point_to_point(table.kind_of(operation))) {
        partners.insert(communicator.rank_at(operation.peer));
      } else {
        partners.insert(communicator.members.begin(), communicator.members.end());
      }
      std::erase_if(partners, [&](int each) { return each == number || !table.ranks.contains(each); });
    }
    if (!partners.empty() && !operation.with_previous) break;
  }
  return partners;
}

/// When the rank queued each of the communicator's collectives that the record still holds.
std::map<std::uint64_t, Nanoseconds> times_of_calls(const EventTable& table, int rank,
                                                    CommunicatorId communicator) {
  std::map<std::uint64_t, Nanoseconds> times;
  for (const Operation& operation : table.ranks.at(rank).operations) {
    if (operation.communicator == communicator && is_unseen(operation) &&
        !is_point_to_point(table.kind_of(operation)))
      times.emplace_hint(times.end(), operation.sequence, operation.begin);
  }
  return times;
}

/// A host that waits for its GPU, as one does to print the loss, is always behind a host that does not. That
/// it has stopped earlier then says nothing of whose GPU is stuck.
bool lags_by_habit(const EventTable& table, int rank, const WaitGraph::Hold& hold) {
  const auto own = times_of_calls(table, rank, hold.operation->communicator);
  const auto theirs = times_of_calls(table, hold.waiters.front(), hold.operation->communicator);
  const std::size_t recent = own.size() / 2;
  return recent >= kLeastHabit &&
         std::ranges::all_of(std::views::reverse(own) | std::views::take(recent), [&](const auto& call) {
           const auto next = theirs.find(call.first + 1);
           return next != theirs.end() && next->second < call.second;
         });
}

}  // namespace

std::vector<int> unseen_holders_of(const EventTable& table, const WaitGraph& graph, int rank) {
  const Standing& standing = graph.standing(rank);
  if (!standing.is_known || standing.is_silent || graph.is_stuck(rank)) return {};
  const Rank& record = table.ranks.at(rank);
  if (!record.has_unseen_work || record.ending.is_clean_exit()) return {};

  const std::set<int> partners = partners_in_last_batch(table, rank);
  const auto lags_in = [&](const WaitGraph::Hold& hold) {
    return std::ranges::binary_search(hold.awaited, rank) && lags_by_habit(table, rank, hold);
  };
  // Where PyTorch's watchdog has seen unfinished work on other ranks, it would have seen this rank's.
  const bool has_no_backlog = !record.backlog && std::ranges::any_of(table.ranks, [](const auto& each) {
    return each.second.backlog.has_value();
  });
  if (!record.not_begun && !has_no_backlog &&
      (record.is_host_busy || std::ranges::any_of(graph.holds(), lags_in)))
    return {partners.begin(), partners.end()};

  // A partner that has gone on to wait in later work is taken to have got through this, and so has the rank.
  std::vector<int> left_behind;
  std::ranges::copy_if(partners, std::back_inserter(left_behind), [&](int partner) {
    return !graph.is_stuck(partner) && !table.ranks.at(partner).ending.is_clean_exit();
  });
  return 2 * left_behind.size() < partners.size() ? std::vector<int>() : left_behind;
}

}  // namespace paceline::trace
