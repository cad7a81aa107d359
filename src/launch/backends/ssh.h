#pragma once

#include <string>
#include <vector>

#include "experiment/targets/target.h"

namespace paceline::launch {

/// The `ssh` that runs `remote` on one of the target's hosts, and never asks a question.
std::vector<std::string> ssh_command(const SshTarget& target, const Host& host,
                                     const std::vector<std::string>& remote);

}  // namespace paceline::launch
