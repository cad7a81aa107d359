#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "experiment/targets/target.h"

// These functions read what `scontrol` says about nodes, and decide what follows for a trial.
namespace paceline::launch::slurm {

/// What `scontrol --oneliner --details show` prints for `what`. Empty when it does not answer.
std::string show(const std::vector<std::string>& what);

/// The value of the first KEY=VALUE among the words of one of its lines.
std::string_view field_of(std::string_view line, std::string_view key_and_sign);

/// The nodes of the allocation in which Paceline runs. None outside one.
std::vector<std::string> nodes_of_surrounding_allocation();

/// Counts the GPUs in "gpu:a100:2(IDX:0,3),nic:1".
int gpus_in(std::string_view resources);

/// A NodeFacts is one node as `scontrol show nodes` lists it.
struct NodeFacts {
  std::string name;
  /// Empty for a node that has never registered.
  std::string architecture;
  std::vector<std::string> partitions;
  std::vector<std::string> features;
  int gpus = 0;
  /// A base state and its flags, such as "IDLE+DRAIN".
  std::string state;
  /// Why it was drained or set down.
  std::string reason;
};

std::vector<NodeFacts> parse_nodes(std::string_view text);

/// Why the target's nodes cannot run the agent, or an empty text. It is a refusal only when it is certain: a
/// node that the target lists has another architecture, or all that Slurm could choose have. `allocation` has
/// the nodes of the allocation in which Paceline runs, if any.
std::string architecture_problem(const std::vector<NodeFacts>& nodes, const SlurmTarget& target,
                                 const std::vector<std::string>& allocation);

/// How many GPUs a job has on each of its nodes, from `scontrol show job`. Empty unless the job asked for
/// them by the task, by the socket or in total, since only then must a step ask for a node's GPUs itself.
std::map<std::string, int> gpus_to_ask_for(std::string_view text, const std::string& job_id);

/// Whether the allocation may be one of those, to judge by this process's variables and the target alone.
bool may_count_gpus_by_task(const SlurmTarget& target);

/// Has a step of `nodes` nodes run where the allocation has most GPUs, and returns how many it can have on
/// each; 0 when it should ask for none.
int choose_gpus(const std::map<std::string, int>& held, int nodes, SlurmTarget& step);

}  // namespace paceline::launch::slurm
