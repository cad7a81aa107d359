#include "launch/backends/slurm/nodes.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/host_ranges.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/architecture.h"
#include "launch/backends/client.h"

namespace paceline::launch::slurm {
namespace {

/// A reason may have spaces, and ends at "[USER@TIME]".
std::string reason_in(std::string_view line) {
  constexpr std::string_view kKey = " Reason=";
  const std::size_t start = line.find(kKey);
  if (start == std::string_view::npos) return "";
  const std::string_view rest = line.substr(start + kKey.size());
  return std::string(trim(rest.substr(0, rest.rfind(" [", rest.rfind('@')))));
}

bool has_item(const std::vector<std::string>& items, const std::string& item) {
  return std::ranges::find(items, item) != items.end();
}

}  // namespace

std::string show(const std::vector<std::string>& what) {
  if (!find_program("scontrol")) return "";
  std::vector<std::string> command = {"scontrol", "--oneliner", "--details", "show"};
  extend(command, what);
  const Captured answer = ask({.arguments = command});
  return answer.status.ok() ? answer.out : "";
}

std::string_view field_of(std::string_view line, std::string_view key_and_sign) {
  for (const std::string_view word : split(line, ' ')) {
    if (word.starts_with(key_and_sign)) return word.substr(key_and_sign.size());
  }
  return {};
}

std::vector<std::string> nodes_of_surrounding_allocation() {
  const auto id = environment_variable("SLURM_JOB_ID");
  if (!id) return {};
  const auto listed = environment_variable("SLURM_JOB_NODELIST");
  return expand_hosts(listed ? *listed : std::string(field_of(show({"job", *id}), "NodeList=")));
}

int gpus_in(std::string_view resources) {
  int gpus = 0;
  for (const std::string_view item : split(resources, ',')) {
    const auto parts = split(item.substr(0, item.find('(')), ':');
    if (parts.front() == "gpu") gpus += static_cast<int>(parse_integer(parts.back()).value_or(0));
  }
  return gpus;
}

std::vector<NodeFacts> parse_nodes(std::string_view text) {
  std::vector<NodeFacts> nodes;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with("NodeName=")) continue;
    nodes.push_back({std::string(field_of(line, "NodeName=")), std::string(field_of(line, "Arch=")),
                     comma_items({std::string(field_of(line, "Partitions="))}),
                     comma_items({std::string(field_of(line, "AvailableFeatures="))}),
                     gpus_in(field_of(line, "Gres=")), std::string(field_of(line, "State=")),
                     reason_in(line)});
  }
  return nodes;
}

std::string architecture_problem(const std::vector<NodeFacts>& nodes, const SlurmTarget& target,
                                 const std::vector<std::string>& allocation) {
  const bool overrides_partition = std::ranges::any_of(target.sbatch_args, [](const std::string& word) {
    return word.starts_with("-p") || word.starts_with("--partition");
  });
  const std::vector<std::string> partitions = comma_items({overrides_partition ? "" : target.partition});
  const auto may_be_chosen = [&](const NodeFacts& node) {
    if (has_item(target.exclude, node.name)) return false;
    if (!target.nodelist.empty()) return has_item(target.nodelist, node.name);
    if (!allocation.empty()) return has_item(allocation, node.name);
    return partitions.empty() ||
           std::ranges::find_first_of(node.partitions, partitions) != node.partitions.end();
  };
  const std::string own(kOwnArchitecture.machine);
  const std::vector<NodeFacts> candidates = those(nodes, may_be_chosen);
  const std::vector<NodeFacts> foreign = those(candidates, [&](const NodeFacts& node) {
    return !node.architecture.empty() && node.architecture != own;
  });
  if (foreign.empty() || (target.nodelist.empty() && foreign.size() < candidates.size())) return "";
  return printable(some_names(mapped(foreign, &NodeFacts::name)) + (foreign.size() > 1 ? " are " : " is ") +
                   foreign.front().architecture) +
         kBeforeOwnArchitecture + own;
}

std::map<std::string, int> gpus_to_ask_for(std::string_view text, const std::string& job_id) {
  std::map<std::string, int> held;
  // An array's id also shows its other tasks.
  for (const std::string_view line : split(text, '\n')) {
    if (field_of(line, "JobId=") != job_id) continue;
    const auto names_gpus = [&](const char* key) { return contains_any(field_of(line, key), {"gpu"}); };
    if (!names_gpus("TresPerTask=") && !names_gpus("TresPerJob=") && !names_gpus("TresPerSocket=") &&
        field_of(line, "NtasksPerTRES=").empty())
      continue;
    std::string_view hosts;
    for (const std::string_view word : split(line, ' ')) {
      if (word.starts_with("Nodes=")) hosts = field_of(word, "Nodes=");
      if (!word.starts_with("GRES=")) continue;
      for (const std::string& host : expand_hosts(hosts)) held[host] = gpus_in(field_of(word, "GRES="));
    }
  }
  return held;
}

bool may_count_gpus_by_task(const SlurmTarget& target) {
  const auto is_set = [](const char* name) { return environment_variable(name).has_value(); };
  const auto names_gpus = [](const std::string& word) { return contains_any(word, {"gpu", "-G"}); };
  return std::ranges::any_of(
             std::array{"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU"},
             is_set) ||
         names_gpus(environment_variable("SLURM_TRES_PER_TASK").value_or("")) ||
         (target.one_allocation && std::ranges::any_of(target.sbatch_args, names_gpus));
}

int choose_gpus(const std::map<std::string, int>& held, int nodes, SlurmTarget& step) {
  const bool asks_itself = std::ranges::any_of(step.srun_args, [](const std::string& word) {
    return word.starts_with("--gpus") || word.starts_with("--gres=") || word.starts_with("-G");
  });
  std::vector<int> counts;
  for (const auto& [host, gpus] : held) {
    if (!has_item(step.exclude, host) && (step.nodelist.empty() || has_item(step.nodelist, host)))
      counts.push_back(gpus);
  }
  if (asks_itself || std::ssize(counts) < nodes) return 0;
  std::ranges::sort(counts, std::greater());
  const int each = counts[nodes - 1];
  for (const auto& [host, gpus] : held) {
    if (gpus < each && !has_item(step.exclude, host)) step.exclude.push_back(host);
  }
  return each;
}

}  // namespace paceline::launch::slurm
