#pragma once

#include "engine/run_state.h"

namespace paceline::engine {

inline constexpr std::size_t kMostCombinedCases = 128;

/// The next step in the search for a set of cases that cures the fault although none of them does alone.
///
/// It sets the variables of all cases at once. If that still fails, no subset will do better. Otherwise it
/// halves its way to a set from which no member can be left out. These trials only screen: the set then has
/// to prove itself beside the baseline in fresh ones.
///
/// The search keeps no state. It is replayed from the start each time, with the trials so far as its answers,
/// so a set that passed by luck and fails later sends it down the other branch.
Round combination_round(const RunState& state);

}  // namespace paceline::engine
