#pragma once

#include <string>

#include "base/files.h"

namespace paceline::launch {

/// Why this node is unfit for a job, or nothing. With `must_be_idle`, the job has the node to itself, so any
/// process on a GPU is left over from another. `root` is for tests.
std::string find_node_fault(int gpus_wanted, bool must_be_idle, const fs::path& root = "/");

}  // namespace paceline::launch
