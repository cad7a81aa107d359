#pragma once

#include "engine/result.h"

namespace paceline::engine {

/// Gives a search's result its best point, verdicts, effects, answer and exit status. `result.cases` has the
/// counts and metrics already.
void conclude_search(const RunState& state, const fs::path& folder, Result& result);

}  // namespace paceline::engine
