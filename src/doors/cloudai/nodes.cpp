// Chooses the hosts of cases that name nodes or groups of nodes.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "doors/cloudai/plan.h"

namespace paceline::cloudai {
namespace {

using Hosts = std::set<std::string>;

bool is_group(const std::string& node) { return node.find(':') != std::string::npos; }

NodeState state_named(std::string_view text) {
  if (text.ends_with('*')) return NodeState::kUnusable;
  const std::string name = lowercase(text.substr(0, text.find_first_of("~#!%$@^-+")));
  if (name == "idle" || name == "plnd") return NodeState::kIdle;
  if (name.starts_with("comp")) return NodeState::kCompleting;
  if (name.starts_with("alloc") || name.starts_with("mix")) return NodeState::kAllocated;
  return name == "resv" || name == "reserved" ? NodeState::kReserved : NodeState::kUnusable;
}

/// `busy` are those that our other cases hold meanwhile, and `barred` those that this case cannot take.
std::vector<std::string> from_group(const System& system, const TestCase& each, const std::string& request,
                                    const NodeStates& states, const Hosts& busy, const Hosts& barred) {
  const std::string name = request.substr(0, request.rfind(':'));
  const auto group = system.groups.find(name);
  if (group == system.groups.end()) {
    throw InputError(fmt::format("{}.nodes: {} has no group {}{}", each.place, system.file, printable(name),
                                 did_you_mean(name, names_in(system.groups))));
  }
  const auto state_of = [&](const std::string& host) {
    const auto found = states.find(host);
    const NodeState state = states.empty()          ? NodeState::kIdle
                            : found == states.end() ? NodeState::kUnusable
                                                    : found->second;
    return busy.contains(host) && state != NodeState::kUnusable ? NodeState::kAllocated : state;
  };
  const auto wanted = parse_integer(request.substr(name.size() + 1));
  std::vector<std::string> hosts = group->second;
  Hosts seen = barred;
  std::erase_if(hosts, [&](const std::string& host) {
    return !seen.insert(host).second || state_of(host) == NodeState::kUnusable ||
           (!wanted && state_of(host) == NodeState::kAllocated);
  });
  std::ranges::stable_sort(hosts, {}, state_of);
  if (std::ssize(hosts) < wanted.value_or(1)) {
    throw InputError(fmt::format("{}.nodes: {} cannot be met, since the group has {} that can be used",
                                 each.place, printable(request), count_of(std::ssize(hosts), "node")));
  }
  if (wanted) hosts.resize(static_cast<std::size_t>(*wanted));
  return hosts;
}

/// Gives the hosts that were `chosen` for the cases that need not have ended when this one starts.
Hosts busy_hosts(const Scenario& scenario, const TestCase& each,
                 const std::vector<std::vector<std::string>>& chosen) {
  Hosts busy;
  std::set<std::string> awaited = {each.id};
  // Going backwards, each case comes before those that it waits for.
  for (auto index = scenario.order.rbegin(); index != scenario.order.rend(); ++index) {
    const TestCase& other = scenario.cases[*index];
    if (!awaited.contains(other.id)) {
      busy.insert(chosen[*index].begin(), chosen[*index].end());
      continue;
    }
    for (const auto& [kind, on] : other.depends) {
      if (kind == Dependency::Kind::kStartAfterEnd) awaited.insert(on);
    }
  }
  return busy;
}

}  // namespace

NodeStates read_node_states(std::string_view sinfo, std::string_view squeue) {
  NodeStates states;
  for (const std::string_view line : split(sinfo, '\n')) {
    const auto fields = split(trim(line), '|');
    if (fields.size() < 4 || fields[3].empty()) continue;
    for (const std::string& host : expand_hosts(fields[3])) states[host] = state_named(fields[1]);
  }
  for (const std::string_view line : split(squeue, '\n')) {
    const auto fields = split(trim(line), '|');
    if (fields.size() < 4 || fields[2].empty()) continue;
    for (const std::string& host : expand_hosts(fields[2])) {
      const auto found = states.find(host);
      if (found != states.end() && found->second != NodeState::kUnusable)
        found->second = NodeState::kAllocated;
    }
  }
  return states;
}

bool uses_groups(const Scenario& scenario) {
  return std::ranges::any_of(scenario.cases,
                             [](const TestCase& each) { return std::ranges::any_of(each.nodes, is_group); });
}

std::vector<std::vector<std::string>> choose_hosts(const System& system, const Scenario& scenario,
                                                   const NodeStates& states, bool one_at_a_time) {
  std::vector<std::vector<std::string>> chosen(scenario.cases.size());
  for (const std::size_t index : scenario.order) {
    const TestCase& each = scenario.cases[index];
    if (each.nodes.empty()) continue;
    Hosts busy;
    if (!one_at_a_time && std::ranges::any_of(each.nodes, is_group))
      busy = busy_hosts(scenario, each, chosen);
    Hosts barred(each.exclude.begin(), each.exclude.end());
    for (const std::string& node : each.nodes) {
      for (const std::string& host :
           is_group(node) ? from_group(system, each, node, states, busy, barred) : std::vector{node}) {
        if (barred.insert(host).second) chosen[index].push_back(host);
      }
    }
    if (chosen[index].empty()) throw InputError(each.place + ".nodes: exclude_nodes leaves none of them");
    std::ranges::sort(chosen[index]);
  }
  return chosen;
}

}  // namespace paceline::cloudai
