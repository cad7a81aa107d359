#pragma once

#include "doors/madengine/job/deployment.h"

// madengine's `slurm` and `k8s` blocks as an experiment's `target:`. Both throw InputError.
namespace paceline::madengine {

inline constexpr const char* kDataVolume = "/data";
/// The secret under which a Kubernetes target finds the password of the `dockerhub` credential.
inline constexpr const char* kDockerHubPassword = "MAD_DOCKERHUB_PASSWORD";

Target slurm_target(const Value& slurm, std::optional<int> gpus, Warnings& warnings);
Target kubernetes_target(const Request& request, const Deployment& deployment, Warnings& warnings);

/// As madengine names a model's Job: lower-case letters, digits, dots and dashes.
std::string kubernetes_name(const std::string& model);

}  // namespace paceline::madengine
