#pragma once

#include <memory>

#include "launch/backend.h"

namespace paceline::launch {

/// Runs the jobs whose own target is `local` on this machine, and hands the rest to `cluster`.
std::unique_ptr<Backend> with_local_jobs(std::unique_ptr<Backend> cluster);

}  // namespace paceline::launch
