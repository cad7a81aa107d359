#pragma once

#include <string>
#include <vector>

#include "experiment/fleet.h"
#include "experiment/targets/target.h"

// These functions ask a target for its nodes, and tell the user how to keep jobs off some of them.
namespace paceline::launch {

/// Returns the nodes of the target's partition, node list, selector or host file, with those that are busy or
/// down marked so. Throws RunError when the target does not answer, and InputError when it has no such node.
std::vector<FleetHost> list_hosts(const Target& target);

/// An Exclusion keeps a target's jobs off some hosts.
struct Exclusion {
  /// The hosts in the target's own notation, such as node[3,7-8].
  std::string list;
  /// How to use the list, in one sentence.
  std::string advice;
  /// Lines for the user's shell that take the hosts out of service. Paceline runs none of them.
  std::vector<std::string> commands;
};
Exclusion exclusion_of(const Target& target, const std::vector<std::string>& hosts);

}  // namespace paceline::launch
