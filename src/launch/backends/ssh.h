#pragma once

#include <string>
#include <vector>

#include "experiment/targets/target.h"

namespace paceline::launch {

/// An sshd with the default MaxStartups, as on a jump host, drops none of so many logins at a time.
inline constexpr std::size_t kCalmLogins = 8;

/// The `ssh` that runs `remote` on one of the target's hosts, and never asks a question.
std::vector<std::string> ssh_command(const SshTarget& target, const Host& host,
                                     const std::vector<std::string>& remote);

}  // namespace paceline::launch
