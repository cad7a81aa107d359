#include "launch/placed.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "job/node_record.h"

namespace paceline::launch {
namespace {

constexpr const char* kUnavailable = " is unavailable: ";

/// A NodeIndex tells which node of a job had a rank or a hostname.
class NodeIndex {
 public:
  NodeIndex(const Job& job, const fs::path& folder) {
    for (const NodeRecord& record : readable_node_records(folder)) {
      if (record.node < 0 || record.node >= std::ssize(job.hosts)) continue;
      by_name_[record.host].insert(record.node);
      for (const ProcessRecord& process : record.processes) {
        if (process.rank && process.step == kMainStep) by_rank_[*process.rank] = record.node;
      }
    }
    for (int node = 0; node < std::ssize(job.hosts); ++node) by_name_.insert({job.hosts[node], {node}});
  }

  /// Nothing when no node or several have the name. Logs often shorten a name to its first label.
  std::optional<int> node_named(const std::string& host) const {
    const auto exact = by_name_.find(host);
    std::set<int> nodes = exact != by_name_.end() ? exact->second : std::set<int>{};
    for (const auto& [name, named] : by_name_) {
      if (exact == by_name_.end() && (name.starts_with(host + ".") || host.starts_with(name + ".")))
        nodes.insert(named.begin(), named.end());
    }
    return nodes.size() == 1 ? std::optional(*nodes.begin()) : std::nullopt;
  }

  /// Names come first, since a program may number its ranks otherwise than its launcher does.
  std::set<int> culprits_of(const Finding& finding) const {
    std::set<int> nodes;
    for (const std::string& host : finding.hosts) {
      if (const auto node = node_named(host)) nodes.insert(*node);
    }
    if (!nodes.empty() && nodes.size() == finding.hosts.size()) return nodes;
    for (const int rank : finding.ranks) {
      if (const auto found = by_rank_.find(rank); found != by_rank_.end()) nodes.insert(found->second);
    }
    return nodes;
  }

 private:
  std::map<std::string, std::set<int>> by_name_;
  std::map<int, int> by_rank_;
};

}  // namespace

std::string unavailable_error(const std::vector<FleetHost>& hosts) {
  const auto sentence = [](const FleetHost& host) { return host.name + kUnavailable + host.why_unavailable; };
  return join(mapped(hosts, sentence), "; ");
}

bool is_unavailable_error(std::string_view error) { return contains_any(error, {kUnavailable}); }

bool calls_unavailable(std::string_view error, const std::string& host) {
  return error.starts_with(host + kUnavailable) || contains_any(error, {" " + host + kUnavailable});
}

void use_target_names(const Job& job, const fs::path& folder, Outcome& outcome) {
  if (job.hosts.empty()) return;
  const NodeIndex index(job, folder);
  const auto target_name = [&](const std::string& host) {
    const auto node = index.node_named(host);
    return node ? job.hosts[*node] : host;
  };
  outcome.hosts = job.hosts;
  for (Finding& finding : outcome.findings)
    finding.hosts = mapped(index.culprits_of(finding), [&](int node) { return job.hosts[node]; });
  for (HardwareNote& note : outcome.hardware) note.host = target_name(note.host);
  for (auto& [host, facts] : std::exchange(outcome.host_facts, {}))
    outcome.host_facts[target_name(host)] = std::move(facts);
}

}  // namespace paceline::launch
