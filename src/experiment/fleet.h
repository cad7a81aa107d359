#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/goal.h"

namespace paceline {

inline constexpr std::size_t kMaxFleetHosts = 16'384;

/// A FleetHost is one node of a fleet, under the name by which its target knows it.
struct FleetHost {
  std::string name;
  /// Why the node cannot be tried, such as "drained: bad cable". Empty when it can.
  std::string why_unavailable;
};

/// The Fleet design runs each case, which is a check, on disjoint groups of nodes, and judges the nodes.
struct Fleet {
  /// A Measure is a metric by which nodes are compared, in each check that gives it.
  struct Measure {
    Goal goal;
    /// A node that does worse than this is slow, whatever its peers do.
    std::optional<double> floor;
  };

  /// Empty until the target has been asked for its nodes, which happens before the run is stored.
  std::vector<FleetHost> hosts;
  std::vector<Measure> measures;
  bool all_pairs = false;
  /// The fewest trials of each node in each check, unless the check has its own `trials`.
  std::optional<int> min_rounds;
  /// The most rounds of one check, beyond those that `all_pairs` needs.
  int max_rounds = 60;
};

}  // namespace paceline
