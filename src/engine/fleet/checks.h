#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "engine/run_state.h"
#include "stats/group_testing.h"

// A fleet's cases are its checks, which run one after another. This header sums up the trials of each, for
// both the planner and the result.
namespace paceline::engine {

/// A Yardstick is what the peers' scores in one check make of a measure.
struct Yardstick {
  /// The score of a usual trial.
  double typical = 0;
  /// The shortfall, as a fraction, past which a trial is slow: the tolerance, or more when trials are noisy.
  double margin = 0;
  /// The usual trial misses the floor, so that missing it singles out no host.
  bool misses_floor = false;
};

/// A Symptom is one way in which a check's trials go bad: by failing, or by falling short on a measure.
struct Symptom {
  /// Null for failing.
  const Fleet::Measure* measure = nullptr;
  Yardstick yardstick;
  stats::GroupStandings standings;
};

/// A Check holds what one check's complete rounds show of the hosts.
struct Check {
  std::size_t case_index = 0;
  std::size_t group_size = 1;
  /// The hosts that were there to be tried when the check began, ascending.
  std::vector<std::size_t> entrants;
  std::vector<const Trial*> trials;
  /// Those of the trials that failed or were slow.
  std::unordered_set<const Trial*> bad_trials;
  int rounds = 0;
  /// The fewest trials that clear a host.
  int fewest_trials = 0;
  /// Failing comes first.
  std::vector<Symptom> symptoms;
  /// For each host, how many of its latest trials in a row said nothing, and the last of those.
  std::vector<int> silent_streaks;
  std::vector<const Trial*> last_silent;

  /// The worst over all symptoms.
  stats::Standing standing_of(std::size_t host) const;
  /// Whether the host's trials keep saying nothing, as when it is down.
  bool has_given_up(std::size_t host) const;
  bool may_run(std::size_t host) const;
  /// Whether some group can be formed without a given host, so that hosts can be told apart.
  bool has_peers() const { return entrants.size() > group_size; }
  bool never_passes() const;
};

/// Returns every check, in order. A host that one check has blamed or given up does not enter the later ones.
std::vector<Check> sum_up_checks(const RunState& state, const Fleet& fleet);

/// Whether the trial failed, or lost a node that was there when it began. A node that dies under load is at
/// fault like one that fails.
bool counts_as_failure(const Outcome& outcome);

/// Whether the score is worse than the measure's floor, if it has one.
bool misses_floor(const Fleet::Measure& measure, double score);

/// The rounds in which each pair of so many hosts meets once.
inline int rounds_for_all_pairs(std::size_t hosts) { return static_cast<int>(hosts + hosts % 2) - 1; }

}  // namespace paceline::engine
