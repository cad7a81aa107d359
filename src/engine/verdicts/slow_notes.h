#pragma once

#include <string>
#include <vector>

#include "engine/result.h"

// What a verdict on a goal says, and cannot say, about trials that are far slower than the typical one.
namespace paceline::engine {

/// The experiment must have a goal.
bool has_slow_trials(const RunState& state, std::size_t case_index);

/// Names the cases with slow trials, and says how common they could be in a favoured case that showed none.
std::vector<std::string> notes_on_slow_trials(const RunState& state, const Result& result);

}  // namespace paceline::engine
