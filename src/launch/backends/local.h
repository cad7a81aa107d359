#pragma once

#include <memory>

#include "launch/backend.h"

namespace paceline::launch {

/// Runs one job at a time on this machine, with an agent for each of the job's nodes.
std::unique_ptr<Backend> make_local_backend();

}  // namespace paceline::launch
