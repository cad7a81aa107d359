#pragma once

#include <memory>
#include <string>

#include "launch/backend.h"

namespace paceline::launch {

/// Keeps one connection to each host that a job needs, over which go the kit, the jobs and their files.
std::unique_ptr<Backend> make_ssh_backend(const SshTarget& target);

std::string describe_ssh(const SshTarget& target, const Job& job);

}  // namespace paceline::launch
