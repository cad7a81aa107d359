#pragma once

#include "engine/run_state.h"

// Cases that run in their listed order, as their dependencies allow.
namespace paceline::engine {

/// One trial of the first case that may start now, or none.
Round listed_round(const RunState& state);

/// A trial that must end early, and what it then counts as.
struct Stop {
  std::size_t trial = 0;
  Outcome outcome;
};
std::vector<Stop> plan_stops(const RunState& state);

}  // namespace paceline::engine
