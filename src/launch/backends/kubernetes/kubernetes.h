#pragma once

#include <memory>
#include <string>

#include "launch/backend.h"

// A trial is an Indexed Job with a pod for each node. A pod's init container waits for the kit, and its main
// container is the agent. The job, its secrets and its files all travel through `kubectl exec`, so the
// manifests hold none of them, and a pod goes on when that stream breaks or the engine dies.
namespace paceline::launch::kubernetes {

std::unique_ptr<Backend> make_backend(const KubernetesTarget& target, const Environment& secrets);

std::string describe(const KubernetesTarget& target, const RunPlace& run, const Job& job);

}  // namespace paceline::launch::kubernetes
