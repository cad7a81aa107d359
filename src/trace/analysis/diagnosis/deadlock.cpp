#include "trace/analysis/diagnosis/deadlock.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kMostHoldsDescribed = 4;

/// Has the rank ever before gone from its previous operation to the one that it is stuck in?
bool follows_its_habit(const EventTable& table, const WaitGraph& graph, int rank) {
  const std::vector<Operation>& operations = table.ranks.at(rank).operations;
  const Operation* stuck = std::ranges::min(graph.standing(rank).stuck_in);
  const auto at = static_cast<std::size_t>(stuck - operations.data());
  const auto alike = [](const Operation& one, const Operation& other) {
    return one.call == other.call && one.communicator == other.communicator && one.peer == other.peer;
  };
  for (std::size_t earlier = 1; earlier < at; ++earlier) {
    if (alike(operations[earlier], operations[at]) && alike(operations[earlier - 1], operations[at - 1]))
      return true;
  }
  return false;
}

/// The members that a collective lacks, where they are outnumbered and fewer than any other in the cycle
/// lacks.
std::vector<int> outnumbered_ranks(const EventTable& table,
                                   const std::vector<const WaitGraph::Hold*>& holds) {
  std::vector<int> fewest;
  bool is_clear = false;
  for (const WaitGraph::Hold* hold : holds) {
    if (is_point_to_point(table.kind_of(*hold->operation))) continue;
    if (fewest.empty() || hold->awaited.size() < fewest.size()) {
      fewest = hold->awaited;
      is_clear = hold->waiters.size() > fewest.size();
    } else if (hold->awaited.size() == fewest.size() && hold->awaited != fewest) {
      is_clear = false;
    }
  }
  return is_clear ? fewest : std::vector<int>();
}

}  // namespace

bool is_one_exchange(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle) {
  using Message = std::tuple<CommunicatorId, int, int, std::uint64_t>;
  std::set<Message> sends;
  std::set<Message> receives;
  for (const int rank : cycle) {
    for (const std::size_t id : graph.holds_of(rank)) {
      const WaitGraph::Hold& hold = graph.holds()[id];
      const Operation& operation = *hold.operation;
      if (hold.awaited.empty()) continue;
      if (!is_point_to_point(table.kind_of(operation)) || !is_queued_work(operation)) return false;
      if (table.kind_of(operation) == OperationKind::kSend) {
        sends.emplace(operation.communicator, rank, hold.awaited.front(), operation.sequence);
      } else {
        receives.emplace(operation.communicator, hold.awaited.front(), rank, operation.sequence);
      }
    }
  }
  return sends == receives;
}

Blame explain_deadlock(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle) {
  std::set<std::size_t> ids;
  std::vector<int> unusual;
  for (const int rank : cycle) {
    ids.insert(graph.holds_of(rank).begin(), graph.holds_of(rank).end());
    if (!follows_its_habit(table, graph, rank)) unusual.push_back(rank);
  }
  std::vector<const WaitGraph::Hold*> holds;
  std::vector<std::string> waits;
  bool has_messages = false;
  for (const std::size_t id : ids) {
    const WaitGraph::Hold& hold = graph.holds()[id];
    if (hold.awaited.empty()) continue;
    holds.push_back(&hold);
    const bool is_message = is_point_to_point(table.kind_of(*hold.operation));
    has_messages = has_messages || is_message;
    if (waits.size() == kMostHoldsDescribed) continue;
    waits.push_back(fmt::format(
        "{} {} in {}{}", ranks_text(hold.waiters), hold.waiters.size() == 1 ? "waits" : "wait",
        operation_text(table, *hold.operation), is_message ? "" : " for " + ranks_text(hold.awaited)));
  }
  if (holds.size() > waits.size()) waits.push_back(fmt::format("and {} more", holds.size() - waits.size()));
  const std::string evidence = "A deadlock: " + join(waits, "; ") + ".";

  // Outnumbered in a collective, a rank may still only be waiting for a message that was never sent.
  const std::vector<int> outnumbered = outnumbered_ranks(table, holds);
  if (!outnumbered.empty() && (!has_messages || std::ranges::includes(unusual, outnumbered))) {
    return {outnumbered,
            evidence + " " + sentence(ranks_text(outnumbered) + " went another way than the majority")};
  }
  if (!unusual.empty() && 2 * unusual.size() <= cycle.size()) {
    return {unusual,
            evidence + fmt::format(" Only {} left the order of earlier rounds.", ranks_text(unusual))};
  }
  return {cycle, evidence + " Nothing singles out one rank in the cycle, so all are named."};
}

std::optional<std::string> doubt_about_cycle(const EventTable& table, const WaitGraph& graph,
                                             const DeadEnd& end, const Blame& blame) {
  std::vector<int> unsure = end.ranks;
  std::erase_if(unsure, [&](int rank) { return graph.standing(rank).beside_work != BesideWork::kMayWait; });
  // Several ranks in the same state are waiting, as DDP's do.
  if (!end.is_cycle || unsure.size() != 1 || blame.ranks == unsure) return std::nullopt;
  return sentence(
      fmt::format("{} wait for each other, unless rank {} is blocked on something other than the {} that it "
                  "issued. This evidence cannot tell a deadlock from a stall there",
                  ranks_text(end.ranks), unsure.front(),
                  operation_text(table, *graph.standing(unsure.front()).stuck_in.front())));
}

}  // namespace paceline::trace
