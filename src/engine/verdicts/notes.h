#pragma once

#include <string>
#include <vector>

#include "engine/result.h"

namespace paceline::engine {

/// What a reader should know beside the verdicts: doubts about them, settings that did nothing, and blame
/// that keeps falling in one place.
std::vector<std::string> notes_for(const RunState& state, const Result& result);

/// Whether the case runs the baseline's job on the baseline's target, with at most other variables.
bool differs_only_in_variables(const Case& each, const Experiment& experiment);

/// Why `changes` make no difference on nodes like those of `seen`, or nothing when they may.
std::optional<std::string> why_without_effect(const Variables& changes, const JobSpec& baseline,
                                              const Outcome& seen);

}  // namespace paceline::engine
