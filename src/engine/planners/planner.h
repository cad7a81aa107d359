#pragma once

#include <optional>

#include "engine/run_state.h"

namespace paceline::engine {

/// The next round, shuffled by the seed. Nothing when the experiment is done, or when the choice must wait
/// for trials that have not ended. Pure: it depends on `state` alone.
std::optional<Round> plan_round(const RunState& state);

bool has_had_its_trials(const RunState& state, std::size_t case_index);

/// The most trials that the experiment's own cases can take.
std::size_t most_trials(const Experiment& experiment);

}  // namespace paceline::engine
