#pragma once

#include "engine/run_state.h"

namespace paceline::engine {

struct Result;

/// A BisectResult is the result's part for the Bisect design.
struct BisectResult {};

/// Gives the result its `design`, answer, advice and exit status. `result.cases` has the counts already.
void conclude_bisect(const RunState& state, const Bisect& design, const fs::path& folder, Result& result);

/// Adds the design's own fields to result.json.
void add_bisect_fields(const Result& result, Value& root);

}  // namespace paceline::engine
