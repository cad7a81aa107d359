#include "trace/analysis/diagnosis/wait_graph.h"

#include <algorithm>
#include <map>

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

bool has_left(const EventTable& table, int rank) {
  const auto found = table.ranks.find(rank);
  return found != table.ranks.end() && found->second.ending.is_clean_exit();
}

}  // namespace

WaitGraph::WaitGraph(const EventTable& table)
    : standings_(find_standings(table)), holds_of_(standings_.size()) {
  // A collective's waiters share a hold. A message's has one of its own.
  std::map<std::pair<CountKey, std::uint64_t>, std::size_t> hold_ids;
  for (std::size_t rank = 0; rank < standings_.size(); ++rank) {
    for (const Operation* operation : standings_[rank].stuck_in) {
      const bool is_message = is_point_to_point(table.kind_of(*operation));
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
    if (is_point_to_point(table.kind_of(*hold.operation))) {
      add_message(table, hold);
    } else {
      add_collective(table, hold);
    }
  }
}

void WaitGraph::add_collective(const EventTable& table, Hold& hold) const {
  const Operation& operation = *hold.operation;
  std::vector<int> absent;
  std::vector<int> queued;
  bool finished_by_some = false;
  for (const int member : table.communicators[operation.communicator].members) {
    if (member < 0 || member >= table.world_size) continue;
    const Stage stage = standing(member).stage_of(table, operation);
    if (stage == Stage::kNeverIssued) absent.push_back(member);
    if (stage == Stage::kQueued) queued.push_back(member);
    if (stage == Stage::kInside && standing(member).is_silent) hold.awaited.push_back(member);
    finished_by_some = finished_by_some || stage == Stage::kFinished;
    hold.passed_by_some = hold.passed_by_some || stage == Stage::kFinished || stage == Stage::kIssued;
  }
  // With no record of the absent members, a later operation may still prove that the waiter got through.
  const auto is_known = [&](int rank) { return standing(rank).is_known; };
  if (hold.waiters.size() == 1 && !absent.empty() && queued.empty() &&
      std::ranges::none_of(absent, is_known) && has_stale_record(table, hold.waiters.front())) {
    finished_by_some = hold.passed_by_some = true;
  }
  // If one member got through, every member had arrived, whatever their own records say.
  if (!finished_by_some || !is_synchronising(table.kind_of(operation))) {
    hold.awaited.insert(hold.awaited.end(), queued.begin(), queued.end());
  }
  if (!finished_by_some || !synchronises(table, operation)) {
    hold.awaited.insert(hold.awaited.end(), absent.begin(), absent.end());
    hold.lacks_a_call = !absent.empty();
    if (hold.awaited.empty() && !hold.passed_by_some) add_unnamed_members(table, hold);
  }
  std::ranges::sort(hold.awaited);
}

/// Another member has finished a collective that this rank took part in and still lists as unfinished, as
/// when a broken GPU stops reporting.
bool WaitGraph::has_stale_record(const EventTable& table, int rank) const {
  return std::ranges::any_of(table.ranks.at(rank).operations, [&](const Operation& operation) {
    if (operation.state != State::kUnfinished || !is_queued_work(operation) ||
        !is_synchronising(table.kind_of(operation)))
      return false;
    return std::ranges::any_of(table.communicators[operation.communicator].members, [&](int member) {
      return member >= 0 && member < table.world_size &&
             standing(member).stage_of(table, operation) == Stage::kFinished;
    });
  });
}

/// A member that never used a communicator may have left no record of belonging to it. It can be named only
/// by elimination.
void WaitGraph::add_unnamed_members(const EventTable& table, Hold& hold) const {
  std::vector<int> members = table.communicators[hold.operation->communicator].members;
  const auto unnamed = static_cast<std::size_t>(std::ranges::count(members, kNoRank));
  if (unnamed == 0) return;
  std::ranges::sort(members);
  std::vector<int> without_file;
  std::vector<int> idle;
  for (int rank = 0; rank < table.world_size; ++rank) {
    if (is_stuck(rank) || std::ranges::binary_search(members, rank)) continue;
    idle.push_back(rank);
    if (!standing(rank).is_known) without_file.push_back(rank);
  }
  if (idle.size() == unnamed) {
    hold.awaited = idle;
  } else if (without_file.size() == unnamed) {
    hold.awaited = without_file;
  }
  hold.lacks_a_call = !hold.awaited.empty();
}

void WaitGraph::add_message(const EventTable& table, Hold& hold) const {
  const Communicator& communicator = table.communicators[hold.operation->communicator];
  const auto is_in_job = [&](int rank) { return rank >= 0 && rank < table.world_size; };
  hold.lacks_a_call = true;
  if (hold.operation->peer != kNoRank) {
    const int peer = communicator.rank_at(hold.operation->peer);
    // To connect, a rank needs only that its peer has made the matching call.
    if (is_in_job(peer) && hold.operation->connects && hold.operation->state == State::kUnfinished) {
      const auto count =
          standing(peer).counts.find(other_end(hold.waiters.front(), key_of(table, *hold.operation)));
      hold.lacks_a_call =
          count == standing(peer).counts.end() || count->second.last_issued < hold.operation->sequence;
    }
    if (is_in_job(peer) && hold.lacks_a_call) hold.awaited = {peer};
    return;
  }
  // Any member could end a receive from any source.
  for (const int member : communicator.members) {
    if (is_in_job(member) && member != hold.waiters.front() && !has_left(table, member)) {
      hold.awaited.push_back(member);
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
  const std::size_t ranks = standings_.size();
  Edges edges(ranks + holds_.size());
  for (std::size_t id = 0; id < holds_.size(); ++id) {
    if (holds_[id].awaited.empty()) continue;
    edges[ranks + id].assign(holds_[id].awaited.begin(), holds_[id].awaited.end());
    for (const int waiter : holds_[id].waiters) {
      if (!standing(waiter).is_silent) edges[static_cast<std::size_t>(waiter)].push_back(ranks + id);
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
  return without_false_cycles(ends);
}

/// A rank that has gone on to other things closes no cycle, and the waits end at it. If all have, they poll.
std::vector<DeadEnd> WaitGraph::without_false_cycles(const std::vector<DeadEnd>& ends) const {
  std::vector<DeadEnd> real;
  for (const DeadEnd& end : ends) {
    const auto elsewhere = std::ranges::count_if(end.ranks, [&](int rank) { return goes_on(rank); });
    if (elsewhere == 0 || elsewhere == std::ssize(end.ranks)) {
      real.push_back(end);
      continue;
    }
    for (const int rank : end.ranks) {
      if (goes_on(rank)) real.push_back({.ranks = {rank}});
    }
  }
  return real;
}

std::vector<int> WaitGraph::held_up_by(const std::vector<int>& ranks) const {
  if (holds_.empty()) return {};
  Edges awaiting(standings_.size());
  for (std::size_t id = 0; id < holds_.size(); ++id) {
    for (const int rank : holds_[id].awaited) awaiting[static_cast<std::size_t>(rank)].push_back(id);
  }
  std::vector<bool> reached(standings_.size());
  for (const int rank : ranks) reached[static_cast<std::size_t>(rank)] = true;
  std::vector<bool> followed(holds_.size());
  std::vector<int> queue = ranks;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (const std::size_t id : awaiting[static_cast<std::size_t>(queue[next])]) {
      if (followed[id]) continue;
      followed[id] = true;
      for (const int waiter : holds_[id].waiters) {
        if (!reached[static_cast<std::size_t>(waiter)]) queue.push_back(waiter);
        reached[static_cast<std::size_t>(waiter)] = true;
      }
    }
  }
  queue.erase(queue.begin(), queue.begin() + std::ssize(ranks));
  std::ranges::sort(queue);
  return queue;
}

}  // namespace paceline::trace
