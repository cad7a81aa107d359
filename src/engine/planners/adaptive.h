#pragma once

#include "engine/run_state.h"

// The planners of `trials: auto`. They are asked only when every trial has ended, and an empty round ends the
// run.
namespace paceline::engine {

/// Runs the baseline until it fails, then every case beside it until each is a cure or is dropped, then
/// looks for a combination if none was a cure.
Round triage_round(const RunState& state);

/// Runs every case beside the baseline until it is faster, slower or the same.
Round goal_round(const RunState& state);

/// Whether one more trial of the case is allowed, and can be expected to start.
bool can_run(const RunState& state, std::size_t case_index);
/// Whether more trials beside the baseline could still change what a triage says of the case.
bool is_open(const RunState& state, std::size_t case_index);

}  // namespace paceline::engine
