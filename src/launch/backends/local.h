#pragma once

#include <memory>

#include "launch/backend.h"

namespace paceline::launch {

/// Runs jobs on this machine, with an agent for each of a job's nodes.
std::unique_ptr<Backend> make_local_backend(int parallel);

}  // namespace paceline::launch
