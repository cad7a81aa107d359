#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "doors/cloudai/files/scenario.h"
#include "doors/cloudai/files/system.h"

namespace paceline::cloudai {

/// In the order in which nodes are taken from a group.
enum class NodeState { kIdle, kCompleting, kAllocated, kReserved, kUnusable };

/// Empty when Slurm was not asked; then all nodes count as idle.
using NodeStates = std::map<std::string, NodeState>;

/// From the output of `sinfo -o '%P|%t|%u|%N'` and of `squeue -o '%P|%T|%N|%u'`.
NodeStates read_node_states(std::string_view sinfo, std::string_view squeue);

bool uses_groups(const Scenario& scenario);

/// For each case, the hosts that its `nodes` come to. Cases that may run at once get different nodes of a
/// group while it has enough. Throws InputError.
std::vector<std::vector<std::string>> choose_hosts(const System& system, const Scenario& scenario,
                                                   const NodeStates& states, bool one_at_a_time);

}  // namespace paceline::cloudai
