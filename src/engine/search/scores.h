#pragma once

#include <optional>
#include <vector>

#include "engine/run_state.h"
#include "stats/search/leaderboard.h"
#include "stats/search/proposal.h"

// These functions put a search's trials in the terms of its statistics. Trials count as soon as they end:
// nothing here rests on how often a point fails.
namespace paceline::engine {

/// Returns the goal's metric, if the trial passed and printed it.
std::optional<double> score_of(const Outcome& outcome, const Goal& goal);
double sign_of(const Goal& goal);

/// A Ranking orders a search's points. Those that ever failed, or have no score, are left out.
struct Ranking {
  /// The case of each entrant.
  std::vector<std::size_t> cases;
  std::optional<stats::Leaderboard> standings;
};
Ranking rank_points(const RunState& state);

std::vector<stats::Factor> factors_of(const Space& space);
/// The points whose trials have shown something. A lost node shows nothing.
std::vector<stats::Visit> visits_of(const RunState& state);
/// The same for a few hundred points at most, however many were tried: the best, the latest, and a sample.
std::vector<stats::Visit> telling_visits(const RunState& state, stats::Random& random);

/// Whether several points of a sweep have passed, and none printed the goal's metric.
bool lacks_the_metric(const RunState& state);

}  // namespace paceline::engine
