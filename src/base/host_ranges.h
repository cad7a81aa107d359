#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paceline {

inline constexpr std::size_t kMaxHosts = 100'000;

/// Expands a list of hosts as Slurm and pdsh write it: "gpu[01-03,7],rack[1-2]n[0-1]". Throws InputError.
std::vector<std::string> expand_hosts(std::string_view list);

/// The reverse: "gpu[01-03,07],login", in ascending order and without repeats.
std::string compress_hosts(const std::vector<std::string>& hosts);

}  // namespace paceline
