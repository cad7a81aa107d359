#pragma once

#include <string>
#include <vector>

#include "experiment/fleet.h"
#include "experiment/targets/target.h"

// These functions name the hosts of an ssh target, and find out which of them answer.
namespace paceline::launch {

/// The name by which a placed job asks for each host, in the target's order. Hosts that share a name are told
/// apart as NAME:PORT or USER@NAME:PORT. A host that is listed twice has its name twice.
std::vector<std::string> fleet_names(const SshTarget& target);

/// Logs in to every host, many at a time, and marks those that cannot run a job.
std::vector<FleetHost> probe_hosts(const SshTarget& target);

}  // namespace paceline::launch
