#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "doors/cloudai/files/scenario.h"
#include "doors/cloudai/files/system.h"

// Chooses the hosts of cases that name nodes or groups of nodes.
namespace paceline::cloudai {

/// A NodeState says how free a node is. Nodes are taken from a group in this order.
enum class NodeState { kIdle, kCompleting, kAllocated, kReserved, kUnusable };

/// NodeStates holds each host's state. It is empty when Slurm was not asked, and then all count as idle.
using NodeStates = std::map<std::string, NodeState>;

/// Reads the output of `sinfo -o '%P|%t|%u|%N'` and of `squeue -o '%P|%T|%N|%u'`.
NodeStates read_node_states(std::string_view sinfo, std::string_view squeue);

bool uses_groups(const Scenario& scenario);

/// Gives the hosts that each case's `nodes` stand for. Cases that may run at once get different nodes of a
/// group while it has enough. Throws InputError.
std::vector<std::vector<std::string>> choose_hosts(const System& system, const Scenario& scenario,
                                                   const NodeStates& states, bool one_at_a_time);

}  // namespace paceline::cloudai
