#pragma once

#include <optional>

#include "engine/run_state.h"

namespace paceline::stats {
struct Effort;
}

// The planners decide which trials run next. Each design has one, which is a pure function of the run's
// state.
namespace paceline::engine {

/// Returns the next round, shuffled by the seed. There is none when the experiment is done, or when the
/// choice must wait for trials that have not ended.
std::optional<Round> plan_round(const RunState& state);

/// A Stop names a trial that must end early, and what it then counts as.
struct Stop {
  std::size_t trial = 0;
  Outcome outcome;
};
/// Only the Listed design stops trials.
std::vector<Stop> plan_stops(const RunState& state);

/// Returns the most trials that the experiment's own cases can take.
std::size_t most_trials(const Experiment& experiment);

// `plan_round` chooses among the planners below. One that has nothing to start returns an empty round.

/// Runs the baseline until it fails, then every case beside it until each is a cure or is dropped, or else a
/// screen. Then looks for a combination if none was a cure.
Round next_round(const RunState& state, const Triage& design);
/// Runs every case beside the baseline until it is faster, slower or the same.
Round next_round(const RunState& state, const GoalTest& design);
/// Tries new points while the budget allows, and then runs the leaders again.
Round next_round(const RunState& state, const Search& design);
/// The same with another bound on the work of choosing a point, so that a benchmark can weigh that bound.
Round next_round(const RunState& state, const Search& design, const stats::Effort& effort);
/// Starts one trial of the first case that its dependencies allow.
Round next_round(const RunState& state, const Listed& design);
/// Runs each check on disjoint groups of hosts, and then tries the suspects again beside proven hosts.
Round next_round(const RunState& state, const Fleet& design);
/// Runs the case whose result is expected to say most about where the change lies.
Round next_round(const RunState& state, const Bisect& design);

/// `trials` is the design's number, which a case may override.
bool has_had_its_trials(const RunState& state, std::size_t case_index, int trials);
std::size_t most_fleet_trials(const Experiment& experiment, const Fleet& fleet);
std::size_t search_budget(const Search& search, const Space& space);

}  // namespace paceline::engine
