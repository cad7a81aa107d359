#pragma once

#include "engine/history.h"

// The planners of `trials: auto`. They are asked only when every trial has ended, and an empty round ends the
// run.
namespace paceline::engine {

/// Runs the baseline until it fails, then every case beside it until each is a cure or is dropped, then
/// looks for a combination if none was a cure.
Round triage_round(const History& history);

/// Runs every case beside the baseline until it is faster, slower or the same.
Round goal_round(const History& history);

/// Whether one more trial of the case is allowed, and can be expected to start.
bool can_run(const History& history, std::size_t case_index);
/// Whether more trials beside the baseline could still change what a triage says of the case.
bool is_open(const History& history, std::size_t case_index);

}  // namespace paceline::engine
