#pragma once

#include "base/process.h"
#include "base/value.h"

namespace paceline::launch {

/// What a vendor would ask about this node: system, GPUs, drivers, network cards, and those of `variables`
/// that tune GPU software. Holds no secret. What cannot be found out is null.
Value environment_snapshot(const Environment& variables, const fs::path& root = "/");

}  // namespace paceline::launch
