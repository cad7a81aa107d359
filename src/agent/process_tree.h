#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace paceline::launch {

/// Every living process below `root`, whatever group or session it has moved to.
std::vector<pid_t> descendants(pid_t root);

/// Bytes that these processes have read and written so far.
std::uint64_t transferred_bytes(const std::vector<pid_t>& processes);

/// Kills this user's processes that belong to the job, for when its agent died before it could.
void kill_strays(const std::string& job_id);

}  // namespace paceline::launch
