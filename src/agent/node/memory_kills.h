#pragma once

#include <cstdint>

#include "base/files.h"

namespace paceline::agent {

/// How many processes of this container the kernel has killed for want of memory, by the counter of its
/// control group; 0 when there is none. Tests give another `root`.
std::int64_t memory_kills(const fs::path& root = "/");

}  // namespace paceline::agent
