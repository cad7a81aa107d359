#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "engine/result.h"
#include "stats/random.h"

// Runs the real planner and verdicts of a fleet against made-up nodes, with no process started.
namespace paceline::testing {

inline constexpr const char* kSpeed = "speed_gbps";

/// SimulatedNodes says what is wrong with a made-up cluster. A group is as fast as its slowest member.
struct SimulatedNodes {
  /// Each host's true speed.
  std::vector<double> speeds;
  /// The deviation of a trial's speed, as a fraction.
  double noise = 0.02;
  /// The share of trials that something other than their nodes slows by a third.
  double disturbed = 0;
  /// The share of trials that fail for no node's reason.
  double background = 0;
  /// The share of its trials that each of these hosts fails.
  std::map<std::size_t, double> flaky;
  /// These pairs, ascending, run at half speed.
  std::set<std::vector<std::size_t>> slow_links;

  static SimulatedNodes healthy(std::size_t hosts) { return {.speeds = std::vector<double>(hosts, 100)}; }
  Outcome run(const std::vector<std::size_t>& group, stats::Random& random) const;
};

/// Hosts n0, n1 and so on, with one check on groups of `group_size`. With `is_measured` its goal is `kSpeed`.
Experiment fleet_of(std::size_t hosts, int group_size, bool is_measured);

using GroupRunner = std::function<Outcome(const engine::Trial& trial, stats::Random& random)>;
engine::RunState simulate_fleet(Experiment experiment, std::uint64_t seed, const GroupRunner& run_group);

/// A FleetScorecard sums up seeded runs.
struct FleetScorecard {
  /// The shares of runs that named every bad host and link, and that named any good one.
  double all_found = 0;
  double false_name = 0;
  double mean_rounds = 0;

  /// Adds one of `runs` runs. A host is a group of one, and a link a group of two.
  void add(const SimulatedNodes& nodes, const std::set<std::vector<std::size_t>>& named, std::size_t rounds,
           int runs);
};

using DrawNodes = std::function<SimulatedNodes(stats::Random& random)>;
FleetScorecard score_fleet(const Experiment& experiment, const DrawNodes& draw, int runs);

/// Returns healthy nodes, of which `count` that are chosen by chance are 10% slow.
SimulatedNodes with_slow_hosts(std::size_t hosts, std::size_t count, stats::Random& random);
/// Returns nodes with a background of 1%, of which `count` fail 35% of their jobs.
SimulatedNodes with_flaky_hosts(std::size_t hosts, std::size_t count, stats::Random& random);

}  // namespace paceline::testing
