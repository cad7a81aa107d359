#pragma once

#include <optional>
#include <string>

#include "engine/result.h"

// These functions say what a screen's groups show of their members, which is less than a trial alone would.
namespace paceline::engine {

/// Gives each case its groups, and a verdict if it never ran alone, with notes on what that leaves open. The
/// cases that ran alone have their verdicts already.
void conclude_screen(const RunState& state, Result& result);

/// Returns the sentences that the answer gains for cases that never ran alone, each after a space.
std::string describe_grouped_cases(const Result& result);

/// Returns a sentence that advises screening, if the experiment has enough cases to gain by it.
std::optional<std::string> screening_hint(const Experiment& experiment);

}  // namespace paceline::engine
