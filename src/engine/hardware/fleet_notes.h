#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/run_state.h"

namespace paceline::engine {

/// Returns what a fleet's trials showed of each host's hardware, and where a host differs from the whole
/// fleet.
std::map<std::string, std::vector<HardwareNote>> hardware_notes_by_host(const RunState& state);

}  // namespace paceline::engine
