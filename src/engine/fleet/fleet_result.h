#pragma once

#include "engine/run_state.h"

namespace paceline::engine {

struct Result;

/// A FleetResult is the result's part for the Fleet design.
struct FleetResult {};

/// Gives the result its `design`, answer, advice and exit status. `result.cases` has the counts already.
void conclude_fleet(const RunState& state, const Fleet& design, const fs::path& folder, Result& result);

/// Adds the design's own fields to result.json.
void add_fleet_fields(const Result& result, Value& root);

}  // namespace paceline::engine
