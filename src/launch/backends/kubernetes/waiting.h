#pragma once

#include <string>

#include "experiment/targets/target.h"
#include "launch/backends/kubernetes/objects.h"

// These functions say why a trial's pods have not started, and how long that may last.
namespace paceline::launch::kubernetes {

/// The newest message in the output of `kubectl get events --output=json`, if it is a warning.
std::string latest_warning(const Value& events);
/// Asks the cluster for the `latest_warning` about one object.
std::string warning_about(const KubernetesTarget& target, const std::string& uid);

/// Why Kueue has not admitted the Workload in the output of `kubectl get workloads --output=json`.
std::string admission_obstacle(const Value& workloads);
/// What a suspended Job waits for. Kueue is asked, where it is installed and may be asked.
std::string reason_for_suspension(const KubernetesTarget& target, const Objects& objects);

/// A refusal by name when all the nodes that the target selects have another architecture. It is empty when
/// one has ours, or when the nodes may not be listed.
std::string foreign_nodes(const KubernetesTarget& target);

/// False only when the namespace is known to have no ResourceQuota.
bool may_have_quota(const KubernetesTarget& target);

/// How long pods wait for room that others hold, unless the target has a `start_timeout`.
inline constexpr double kBusySeconds = 900;

/// How many seconds the pods may wait behind this obstacle. With `in_gang`, Volcano is to place them.
double patience_for(const KubernetesTarget& target, const std::string& obstacle, bool in_gang);

}  // namespace paceline::launch::kubernetes
