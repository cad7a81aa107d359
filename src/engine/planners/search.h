#pragma once

#include "engine/run_state.h"

namespace paceline::engine {

/// New points while the budget allows, and then the leaders again.
Round search_round(const RunState& state);

/// The most trials that a search can take.
std::size_t search_budget(const Experiment& experiment, const Space& space);

}  // namespace paceline::engine
