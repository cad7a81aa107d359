#include "trace/analysis/diagnosis/wait_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/matching.h"

namespace paceline::trace {
namespace {

using Edges = std::vector<std::vector<std::size_t>>;

/// Tarjan's strongly connected components, without recursion, since a pipeline is as deep as it has ranks.
/// Gives each node that `roots` reach a component from 1, and the others 0.
std::vector<std::size_t> components_of(const Edges& edges, const std::vector<std::size_t>& roots) {
  std::vector<std::size_t> component(edges.size());
  std::vector<std::size_t> order(edges.size());
  std::vector<std::size_t> low(edges.size());
  std::vector<std::size_t> open;
  std::vector<std::pair<std::size_t, std::size_t>> path;
  std::size_t visited = 0;
  const auto enter = [&](std::size_t node) {
    order[node] = low[node] = ++visited;
    open.push_back(node);
    path.emplace_back(node, 0);
  };
  for (const std::size_t root : roots) {
    if (order[root] == 0) enter(root);
    while (!path.empty()) {
      const auto [node, edge] = path.back();
      if (edge < edges[node].size()) {
        ++path.back().second;
        const std::size_t next = edges[node][edge];
        if (order[next] == 0) {
          enter(next);
        } else if (component[next] == 0) {
          low[node] = std::min(low[node], order[next]);
        }
        continue;
      }
      path.pop_back();
      if (!path.empty()) low[path.back().first] = std::min(low[path.back().first], low[node]);
      for (; low[node] == order[node] && component[node] == 0; open.pop_back())
        component[open.back()] = order[node];
    }
  }
  return component;
}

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
      if (table.is_message(operation)) {
        partners.insert(table.peer_of(operation));
      } else {
        std::ranges::copy(table.communicator_of(operation).members, std::inserter(partners, partners.end()));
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
    if (operation.communicator == communicator && is_unseen(operation) && !table.is_message(operation))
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

constexpr std::size_t kMostHoldsDescribed = 4;

/// Has the rank ever before gone from its previous operation to the one that it is stuck in?
bool follows_its_habit(const EventTable& table, const WaitGraph& graph, int rank) {
  const std::vector<Operation>& operations = table.ranks.at(rank).operations;
  const Operation* stuck = std::ranges::min(graph.final_state(rank).stuck_in);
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
    if (table.is_message(*hold->operation)) continue;
    if (fewest.empty() || hold->awaited.size() < fewest.size()) {
      fewest = hold->awaited;
      is_clear = hold->waiters.size() > fewest.size();
    } else if (hold->awaited.size() == fewest.size() && hold->awaited != fewest) {
      is_clear = false;
    }
  }
  return is_clear ? fewest : std::vector<int>();
}

/// Another member has finished a collective that this rank took part in and still lists as unfinished, as
/// when a broken GPU stops reporting.
bool has_stale_record(const EventTable& table, const WaitGraph& graph, int rank) {
  return std::ranges::any_of(table.ranks.at(rank).operations, [&](const Operation& operation) {
    if (operation.state != State::kUnfinished || !is_queued_work(operation) ||
        !is_synchronising(table.kind_of(operation)))
      return false;
    return std::ranges::any_of(table.communicator_of(operation).members, [&](int member) {
      return member >= 0 && member < table.world_size &&
             graph.final_state(member).stage_of(table, operation) == Stage::kFinished;
    });
  });
}

/// A member that never used a communicator may have left no record of belonging to it. It can be named only
/// by elimination.
void add_unnamed_members(const EventTable& table, const WaitGraph& graph, WaitGraph::Hold& hold) {
  std::vector<int> members = table.communicator_of(*hold.operation).members;
  const auto unnamed = static_cast<std::size_t>(std::ranges::count(members, kNoRank));
  if (unnamed == 0) return;
  std::ranges::sort(members);
  std::vector<int> without_file;
  std::vector<int> idle;
  for (int rank = 0; rank < table.world_size; ++rank) {
    if (graph.is_stuck(rank) || std::ranges::binary_search(members, rank)) continue;
    idle.push_back(rank);
    if (!graph.final_state(rank).is_known) without_file.push_back(rank);
  }
  if (idle.size() == unnamed) {
    hold.awaited = idle;
  } else if (without_file.size() == unnamed) {
    hold.awaited = without_file;
  }
  hold.lacks_a_call = !hold.awaited.empty();
}

void add_collective(const EventTable& table, const WaitGraph& graph, WaitGraph::Hold& hold) {
  const Operation& operation = *hold.operation;
  std::vector<int> absent;
  std::vector<int> queued;
  bool finished_by_some = false;
  for (const int member : table.communicator_of(operation).members) {
    if (member < 0 || member >= table.world_size) continue;
    const Stage stage = graph.final_state(member).stage_of(table, operation);
    if (stage == Stage::kNeverIssued) absent.push_back(member);
    if (stage == Stage::kQueued) queued.push_back(member);
    if (stage == Stage::kInside && graph.final_state(member).is_silent) hold.awaited.push_back(member);
    finished_by_some = finished_by_some || stage == Stage::kFinished;
    hold.passed_by_some = hold.passed_by_some || stage == Stage::kFinished || stage == Stage::kIssued;
  }
  // With no record of the absent members, a later operation may still prove that the waiter got through.
  const auto is_known = [&](int rank) { return graph.final_state(rank).is_known; };
  if (hold.waiters.size() == 1 && !absent.empty() && queued.empty() &&
      std::ranges::none_of(absent, is_known) && has_stale_record(table, graph, hold.waiters.front())) {
    finished_by_some = hold.passed_by_some = true;
  }
  // If one member got through, every member had arrived, whatever their own records say.
  if (!finished_by_some || !is_synchronising(table.kind_of(operation))) {
    extend(hold.awaited, queued);
  }
  if (!finished_by_some || !synchronises(table, operation)) {
    extend(hold.awaited, absent);
    hold.lacks_a_call = !absent.empty();
    if (hold.awaited.empty() && !hold.passed_by_some) add_unnamed_members(table, graph, hold);
  }
  std::ranges::sort(hold.awaited);
}

void add_message(const EventTable& table, const WaitGraph& graph, WaitGraph::Hold& hold) {
  const Communicator& communicator = table.communicator_of(*hold.operation);
  const auto is_in_job = [&](int rank) { return rank >= 0 && rank < table.world_size; };
  hold.lacks_a_call = true;
  if (hold.operation->peer != kNoRank) {
    const int peer = communicator.rank_at(hold.operation->peer);
    // To connect, a rank needs only that its peer has made the matching call.
    if (is_in_job(peer) && hold.operation->connects && hold.operation->state == State::kUnfinished) {
      const auto& counts = graph.final_state(peer).counts;
      const auto count = counts.find(other_end(hold.waiters.front(), key_of(table, *hold.operation)));
      hold.lacks_a_call = count == counts.end() || count->second.last_issued < hold.operation->sequence;
    }
    if (is_in_job(peer) && hold.lacks_a_call) hold.awaited = {peer};
    return;
  }
  // Any member could end a receive from any source.
  for (const int member : communicator.members) {
    const bool has_left = table.record_of(member).ending.is_clean_exit();
    if (is_in_job(member) && member != hold.waiters.front() && !has_left) {
      hold.awaited.push_back(member);
    }
  }
}

/// A rank that has gone on to other things closes no cycle, and the waits end at it. If all have, they poll.
std::vector<DeadEnd> without_false_cycles(const WaitGraph& graph, const std::vector<DeadEnd>& ends) {
  std::vector<DeadEnd> real;
  for (const DeadEnd& end : ends) {
    const std::vector<int> elsewhere = those(end.ranks, [&](int rank) { return graph.goes_on(rank); });
    if (elsewhere.empty() || elsewhere == end.ranks) {
      real.push_back(end);
    } else {
      for (const int rank : elsewhere) real.push_back({.ranks = {rank}});
    }
  }
  return real;
}

}  // namespace

WaitGraph::WaitGraph(const EventTable& table) : states_(final_states(table)), holds_of_(states_.size()) {
  // A collective's waiters share a hold. A message's has one of its own.
  std::map<std::pair<CountKey, std::uint64_t>, std::size_t> hold_ids;
  for (std::size_t rank = 0; rank < states_.size(); ++rank) {
    for (const Operation* operation : states_[rank].stuck_in) {
      const bool is_message = table.is_message(*operation);
      const std::pair key(key_of(table, *operation), is_message ? rank : operation->sequence);
      const std::size_t id = hold_ids.try_emplace(key, holds_.size()).first->second;
      if (id == holds_.size()) holds_.push_back({operation});
      std::vector<int>& waiters = holds_[id].waiters;
      if (!waiters.empty() && waiters.back() == static_cast<int>(rank)) continue;
      waiters.push_back(static_cast<int>(rank));
      holds_of_[rank].push_back(id);
    }
  }
  for (Hold& hold : holds_) {
    if (table.is_message(*hold.operation)) {
      add_message(table, *this, hold);
    } else {
      add_collective(table, *this, hold);
    }
  }
}

std::vector<int> WaitGraph::stuck_ranks() const {
  std::vector<int> ranks;
  for (std::size_t rank = 0; rank < holds_of_.size(); ++rank) {
    if (!holds_of_[rank].empty()) ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

std::vector<DeadEnd> WaitGraph::dead_ends_from(const std::vector<int>& waiters) const {
  // The ranks are the first nodes, and the holds follow.
  const std::size_t ranks = states_.size();
  Edges edges(ranks + holds_.size());
  for (std::size_t id = 0; id < holds_.size(); ++id) {
    if (holds_[id].awaited.empty()) continue;
    edges[ranks + id].assign(holds_[id].awaited.begin(), holds_[id].awaited.end());
    for (const int waiter : holds_[id].waiters) {
      if (!final_state(waiter).is_silent) edges[static_cast<std::size_t>(waiter)].push_back(ranks + id);
    }
  }
  std::vector<std::size_t> roots;
  for (const int waiter : waiters) {
    if (!edges[static_cast<std::size_t>(waiter)].empty()) roots.push_back(static_cast<std::size_t>(waiter));
  }

  const std::vector<std::size_t> component = components_of(edges, roots);
  std::vector<bool> has_way_out(edges.size() + 1);
  for (std::size_t node = 0; node < edges.size(); ++node) {
    for (const std::size_t next : edges[node]) {
      if (component[next] != component[node]) has_way_out[component[node]] = true;
    }
  }
  std::vector<DeadEnd> ends;
  std::map<std::size_t, std::size_t> end_of_component;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (component[rank] == 0 || has_way_out[component[rank]]) continue;
    const std::size_t at = end_of_component.try_emplace(component[rank], ends.size()).first->second;
    if (at == ends.size()) ends.push_back({.is_cycle = !edges[rank].empty()});
    ends[at].ranks.push_back(static_cast<int>(rank));
  }
  return without_false_cycles(*this, ends);
}

std::vector<int> WaitGraph::held_up_by(const std::vector<int>& ranks) const {
  // These edges run against the waits: from a rank to the holds that await it, and on to their waiters.
  Edges edges(states_.size());
  for (const Hold& hold : holds_) {
    for (const int rank : hold.awaited) edges[static_cast<std::size_t>(rank)].push_back(edges.size());
    edges.emplace_back(hold.waiters.begin(), hold.waiters.end());
  }
  std::vector<std::size_t> reached = components_of(edges, {ranks.begin(), ranks.end()});
  for (const int rank : ranks) reached[static_cast<std::size_t>(rank)] = 0;
  return those(stuck_ranks(), [&](int rank) { return reached[static_cast<std::size_t>(rank)] != 0; });
}

std::vector<int> unseen_holders_of(const EventTable& table, const WaitGraph& graph, int rank) {
  const FinalState& state = graph.final_state(rank);
  if (!state.is_known || state.is_silent || graph.is_stuck(rank)) return {};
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
  const std::vector<int> left_behind = those(std::vector(partners.begin(), partners.end()), [&](int partner) {
    return !graph.is_stuck(partner) && !table.ranks.at(partner).ending.is_clean_exit();
  });
  return 2 * left_behind.size() < partners.size() ? std::vector<int>() : left_behind;
}

bool is_one_exchange(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle) {
  using Message = std::tuple<CommunicatorId, int, int, std::uint64_t>;
  std::set<Message> sends;
  std::set<Message> receives;
  for (const int rank : cycle) {
    for (const std::size_t id : graph.holds_of(rank)) {
      const WaitGraph::Hold& hold = graph.holds()[id];
      const Operation& operation = *hold.operation;
      if (hold.awaited.empty()) continue;
      if (!table.is_message(operation) || !is_queued_work(operation)) return false;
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
    const bool is_message = table.is_message(*hold.operation);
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
  const std::vector<int> unsure =
      those(end.ranks, [&](int rank) { return graph.final_state(rank).beside_work == BesideWork::kMayWait; });
  // Several ranks in the same state are waiting, as DDP's do.
  if (!end.is_cycle || unsure.size() != 1 || blame.ranks == unsure) return std::nullopt;
  return sentence(
      fmt::format("{} wait for each other, unless rank {} is blocked on something other than the {} that it "
                  "issued. This evidence cannot tell a deadlock from a stall there",
                  ranks_text(end.ranks), unsure.front(),
                  operation_text(table, *graph.final_state(unsure.front()).stuck_in.front())));
}

}  // namespace paceline::trace
