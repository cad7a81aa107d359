#pragma once

#include "experiment/experiment.h"

namespace paceline::launch {

/// For jobs that will run on this machine: throws RunError when a container runtime, launcher or a
/// profiler is missing. What an image holds, or what the job's own steps may yet install, is left to the
/// node.
void check_needs(const Experiment& experiment);

}  // namespace paceline::launch
