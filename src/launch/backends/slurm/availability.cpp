#include "launch/backends/slurm/availability.h"

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/units.h"
#include "job/architecture.h"
#include "launch/backends/client.h"
#include "launch/placed.h"

namespace paceline::launch::slurm {
namespace {

using NodeSet = std::set<std::string>;

NodeSet set_of(const std::vector<std::string>& names) { return {names.begin(), names.end()}; }

/// Takes terms off `rest` up to a closing parenthesis. Slurm gives & no precedence over |.
bool take_terms(std::string_view& rest, const std::vector<std::string>& features) {
  bool holds = true;
  for (char joint = '&';;) {
    const bool is_negated = rest.starts_with('!');
    rest.remove_prefix(is_negated ? 1 : 0);
    bool term = false;
    if (rest.starts_with('(')) {
      rest.remove_prefix(1);
      term = take_terms(rest, features);
      rest.remove_prefix(rest.empty() ? 0 : 1);
    } else {
      const std::string_view name = rest.substr(0, rest.find_first_of("&,|)"));
      term = std::ranges::count(features, trim(name)) > 0;
      rest.remove_prefix(name.size());
    }
    term = term != is_negated;
    holds = joint == '|' ? holds || term : holds && term;
    if (rest.empty() || rest.starts_with(')')) return holds;
    joint = rest.front();
    rest.remove_prefix(1);
  }
}

/// What sbatch will take for an option: the last of `sbatch_args`, or else the target's key or the variable.
std::string effective_option(const SlurmTarget& target, const std::string& option, const std::string& letter,
                             const std::string& key, const char* variable) {
  std::string value = key.empty() ? environment_variable(variable).value_or("") : key;
  std::string previous;
  for (const std::string& word : target.sbatch_args) {
    if (previous == option || (!letter.empty() && previous == letter)) {
      value = word;
    } else if (word.starts_with(option + "=")) {
      value = word.substr(option.size() + 1);
    } else if (!letter.empty() && word.starts_with(letter)) {
      value = word.substr(letter.size());
    }
    previous = word;
  }
  return value;
}

std::string reservation_of(const SlurmTarget& target) {
  return effective_option(target, "--reservation", "", target.reservation, "SBATCH_RESERVATION");
}

/// The line of `scontrol`'s listing in which `key` has the value. Empty when there is none.
std::string_view line_with(std::string_view listing, std::string_view key, std::string_view value) {
  for (const std::string_view line : split(listing, '\n')) {
    if (field_of(line, key) == value) return line;
  }
  return {};
}

bool is_dead(const NodeFacts& node) { return contains_any(node.state, {"DOWN", "NOT_RESPONDING", "*"}); }

/// Why the node's state keeps a new job off it, or an empty text. An unknown flag counts against the node.
std::string state_problem(const NodeFacts& node, bool has_reservation) {
  static const std::map<std::string_view, std::string> kWords = {{"ALLOCATED", "allocated to another job"},
                                                                 {"MIXED", "partly allocated to another job"},
                                                                 {"DRAIN", "drained"},
                                                                 {"FAIL", "failing"},
                                                                 {"MAINTENANCE", "reserved for maintenance"}};
  std::vector<std::string> words;
  for (const std::string_view flag : split(node.state, '+')) {
    if (is_among(flag, "IDLE PLANNED COMPLETING CLOUD DYNAMIC DYNAMIC_NORM DYNAMIC_FUTURE")) continue;
    if (has_reservation && is_among(flag, "RESERVED MAINTENANCE MAINT")) continue;
    words.push_back(kWords.contains(flag) ? kWords.at(flag) : replaced(lowercase(flag), "_", " "));
  }
  if (words.empty()) return "";
  return printable(join(words, ", ") + (node.reason.empty() ? "" : ": " + node.reason));
}

std::string architecture_problem_of(const NodeFacts& node) {
  if (node.architecture.empty() || node.architecture == kOwnArchitecture.machine) return "";
  return foreign_architecture("it", printable(node.architecture));
}

/// A Scope is the partitions, reservation and constraint under which a target's jobs are submitted.
class Scope {
 public:
  Scope(const Site& site, const SlurmTarget& target)
      : gpus_(target.gpus_per_node.value_or(0)),
        constraint_(effective_option(target, "--constraint", "-C", target.constraint, "SBATCH_CONSTRAINT")),
        reservation_(reservation_of(target)),
        partition_(effective_option(target, "--partition", "-p", target.partition, "SBATCH_PARTITION")) {
    for (const std::string& name : comma_items({reservation_})) {
      const std::string_view line = line_with(site.reservations, "ReservationName=", name);
      if (line.empty()) throw InputError("Slurm has no reservation " + printable(name));
      const std::vector<std::string> nodes = expand_hosts(field_of(line, "Nodes="));
      reserved_.insert(nodes.begin(), nodes.end());
      if (field_of(line, "State=") == "ACTIVE") reserved_now_.insert(nodes.begin(), nodes.end());
      if (partition_.empty() && field_of(line, "PartitionName=") != "(null)")
        partition_ = field_of(line, "PartitionName=");
    }
    if (partition_.empty())
      partition_ = field_of(line_with(site.partitions, "Default=", "YES"), "PartitionName=");
    if (partition_.empty()) throw InputError("Slurm has no default partition; name one with partition:");
    for (const std::string& name : comma_items({partition_})) {
      const std::string_view line = line_with(site.partitions, "PartitionName=", name);
      if (line.empty()) throw InputError("Slurm has no partition " + printable(name));
      partition_states_[name] = field_of(line, "State=");
    }
  }

  /// Why no job of the target can ever have the node, or an empty text.
  std::string why_outside(const NodeFacts& node) const {
    if (states_for(node).empty()) return "not in the partition " + printable(partition_);
    if (!reservation_.empty() && !reserved_.contains(node.name))
      return "not in the reservation " + printable(reservation_);
    if (!meets_constraint(constraint_, node.features)) return "lacks the features " + printable(constraint_);
    return "";
  }

  std::string why_unavailable(const NodeFacts& node) const {
    if (std::string why = state_problem(node, !reservation_.empty()); !why.empty()) return why;
    if (const NodeSet states = states_for(node); !states.contains("UP"))
      return "its partition is in the state " + printable(*states.begin());
    if (!reservation_.empty() && !reserved_now_.contains(node.name)) return "its reservation is not active";
    if (node.gpus < gpus_)
      return "has " + count_of(node.gpus, "GPU") + ", and the target asks for " + std::to_string(gpus_);
    return architecture_problem_of(node);
  }

 private:
  NodeSet states_for(const NodeFacts& node) const {
    NodeSet states;
    for (const std::string& name : node.partitions) {
      if (partition_states_.contains(name)) states.insert(partition_states_.at(name));
    }
    return states;
  }

  int gpus_;
  std::string constraint_;
  std::string reservation_;
  std::string partition_;
  std::map<std::string, std::string> partition_states_;
  NodeSet reserved_;
  NodeSet reserved_now_;
};

std::string must_show(const std::string& what) {
  const Captured answer = ask({.arguments = {"scontrol", "--oneliner", "--all", "show", what}});
  if (!answer.status.ok()) throw RunError("Slurm does not list its " + what + ": " + last_words(answer));
  return answer.out;
}

/// Whether a job waits for its share of what its user, account or QOS may have at once.
bool is_behind_a_limit(std::string_view reason) {
  return reason.starts_with("QOS") || reason.starts_with("Assoc") || reason.starts_with("Max") ||
         reason == "Licenses";
}

}  // namespace

bool meets_constraint(std::string_view constraint, const std::vector<std::string>& features) {
  if (contains_any(constraint, {"[", "*"})) {
    throw InputError("the constraint " + printable(constraint) +
                     " has counts or brackets, which choose a job's nodes together; a fleet takes features "
                     "joined by & and |");
  }
  return constraint.empty() || take_terms(constraint, features);
}

std::vector<FleetHost> select_nodes(const Site& site, const SlurmTarget& target) {
  const NodeSet known = set_of(mapped(site.nodes, &NodeFacts::name));
  const auto unknown = those(target.nodelist, [&](const std::string& name) { return !known.contains(name); });
  if (!unknown.empty()) throw InputError("Slurm has no node " + printable(some_names(unknown)));
  const NodeSet listed = set_of(target.nodelist);
  const NodeSet excluded = set_of(target.exclude);
  const NodeSet held = set_of(site.allocation);
  const std::optional<Scope> scope = held.empty() ? std::optional(Scope(site, target)) : std::nullopt;

  std::vector<FleetHost> hosts;
  for (const NodeFacts& node : site.nodes) {
    if (excluded.contains(node.name) || (!listed.empty() && !listed.contains(node.name))) continue;
    const std::string outside = scope                      ? scope->why_outside(node)
                                : held.contains(node.name) ? ""
                                                           : "not in this allocation";
    if (!outside.empty()) {
      // A node that the user has named must not go unmentioned.
      if (!listed.empty()) hosts.push_back({node.name, outside});
    } else if (scope) {
      hosts.push_back({node.name, scope->why_unavailable(node)});
    } else {
      hosts.push_back({node.name, is_dead(node) ? state_problem(node, true) : architecture_problem_of(node)});
    }
  }
  if (hosts.empty())
    throw InputError(
        "no node of Slurm's fits the target's partition, nodelist, exclude, constraint and reservation");
  return hosts;
}

std::vector<FleetHost> list_nodes(const SlurmTarget& target) {
  require_programs({"scontrol"}, "slurm");
  Site site{.nodes = parse_nodes(must_show("nodes")), .allocation = nodes_of_surrounding_allocation()};
  if (site.allocation.empty()) {
    site.partitions = must_show("partitions");
    if (!reservation_of(target).empty()) site.reservations = must_show("reservations");
  }
  return select_nodes(site, target);
}

std::vector<FleetHost> dead_nodes(const std::vector<std::string>& names) {
  return mapped(those(parse_nodes(show({"nodes", compress_hosts(names)})), is_dead),
                [](const NodeFacts& node) { return FleetHost{node.name, state_problem(node, true)}; });
}

std::optional<StartWatch::Overdue> StartWatch::check(const Listed& job, const std::vector<std::string>& nodes,
                                                     const SlurmTarget& target) {
  constexpr double kUsualPatience = 300;
  constexpr double kFreshSeconds = 2;
  // Free nodes may be waiting behind another of our jobs, which has yet to be given up.
  constexpr double kLongerForFreeNodes = 3;
  const double now = monotonic_seconds();
  if (job.state != "PENDING" || is_behind_a_limit(job.reason)) {
    if (waiting_since_.erase(job.id) > 0 && job.state != "PENDING") latest_start_ = now;
    return std::nullopt;
  }
  const double patience = target.start_timeout.value_or(kUsualPatience);
  const double since = waiting_since_.try_emplace(job.id, now).first->second;
  if (now - since < patience) return std::nullopt;

  if (now >= nodes_are_stale_at_) {
    nodes_ = parse_nodes(show({"nodes"}));
    nodes_are_stale_at_ = monotonic_seconds() + std::max(kFreshSeconds, patience / 20);
  }
  Overdue overdue;
  const NodeSet wanted = set_of(nodes);
  for (const NodeFacts& node : nodes_) {
    if (!wanted.contains(node.name)) continue;
    std::string why = state_problem(node, !reservation_of(target).empty());
    if (why.empty() && contains_any(node.state, {"COMPLETING"})) why = "an earlier job is still completing";
    if (!why.empty()) overdue.unavailable.push_back({node.name, std::move(why)});
  }
  if (!overdue.unavailable.empty()) {
    overdue.error = unavailable_error(overdue.unavailable);
  } else if (now - std::max(since, latest_start_) >= kLongerForFreeNodes * patience) {
    overdue.error = "Slurm did not start a job on " + compress_hosts(nodes) + " within " +
                    format_duration(kLongerForFreeNodes * patience) + ": " + printable(job.reason);
  } else {
    return std::nullopt;
  }
  waiting_since_.erase(job.id);
  return overdue;
}

}  // namespace paceline::launch::slurm
