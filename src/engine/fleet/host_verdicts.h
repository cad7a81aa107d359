#pragma once

#include <string>
#include <vector>

#include "engine/fleet/checks.h"
#include "engine/fleet/fleet_result.h"

namespace paceline::engine {

/// Gives every host and every tried pair its verdict, with the reason. `exclude` is left empty.
FleetResult judge_hosts(const RunState& state, const std::vector<Check>& checks);

/// Whether the fleet has measures, and no trial gave any of them.
bool lacks_all_measures(const Fleet& fleet, const std::vector<Check>& checks);

/// "wrong-results: rank 1 sent..." for a trial that did not pass, on one short line.
std::string trouble_text(const Outcome& outcome);

}  // namespace paceline::engine
