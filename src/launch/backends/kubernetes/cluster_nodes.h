#pragma once

#include <string_view>
#include <vector>

#include "experiment/fleet.h"
#include "experiment/targets/target.h"

// These functions say which of a cluster's nodes can take a target's pods now.
namespace paceline::launch::kubernetes {

/// Reads the output of `kubectl get nodes --output=json`, and keeps those that the pods' own affinity allows.
/// `gpu_limits` has a line for each live pod: its node, and then the GPUs of each container, between spaces.
std::vector<FleetHost> read_nodes(const KubernetesTarget& target, const Value& list,
                                  std::string_view gpu_limits);

/// Asks the cluster for the nodes that the target selects. Throws RunError when they cannot be listed, and
/// InputError when there is none. GPUs in use are seen only by those who may list all namespaces' pods.
std::vector<FleetHost> list_nodes(const KubernetesTarget& target);

}  // namespace paceline::launch::kubernetes
