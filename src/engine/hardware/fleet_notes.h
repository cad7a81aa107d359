#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/run_state.h"

namespace paceline::engine {

/// Returns what a run's trials showed of each host's hardware, and in a fleet where a host differs from all
/// the others. A note that repeats is given once, at its worst. The most serious comes first.
std::map<std::string, std::vector<HardwareNote>> hardware_notes_by_host(const RunState& state);

}  // namespace paceline::engine
