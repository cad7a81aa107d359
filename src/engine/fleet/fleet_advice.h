#pragma once

#include <vector>

#include "engine/fleet/checks.h"
#include "engine/result.h"

namespace paceline::engine {

/// Gives a fleet's result, whose hosts have their verdicts, its answer, notes, advice, exclude list and exit
/// status.
void advise_on_fleet(const RunState& state, const std::vector<Check>& checks, Result& result);

}  // namespace paceline::engine
