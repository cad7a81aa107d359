#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "experiment/fleet.h"
#include "experiment/targets/target.h"
#include "launch/backends/slurm/nodes.h"
#include "launch/backends/slurm/queue.h"

// This header says which of Slurm's nodes can take a job now, and how long a job may wait for given nodes.
namespace paceline::launch::slurm {

/// Whether a node's features meet a --constraint such as "(a100|h100)&ib". Throws InputError for one that
/// speaks of a job's nodes together, as counts and brackets do.
bool meets_constraint(std::string_view constraint, const std::vector<std::string>& features);

/// A Site is what `scontrol` says of a cluster.
struct Site {
  std::vector<NodeFacts> nodes;
  /// The output of `show partitions` and of `show reservations`.
  std::string partitions;
  std::string reservations;
  /// The nodes of the allocation in which Paceline runs, if any.
  std::vector<std::string> allocation;
};

/// The nodes that the target selects, in Slurm's order. Throws InputError when it names what the site lacks.
std::vector<FleetHost> select_nodes(const Site& site, const SlurmTarget& target);
/// Asks the controller, and selects. Throws RunError when it does not answer.
std::vector<FleetHost> list_nodes(const SlurmTarget& target);

/// Those of the nodes that are down or do not respond. None when the controller does not answer.
std::vector<FleetHost> dead_nodes(const std::vector<std::string>& names);

/// A StartWatch bounds the wait of jobs that only certain nodes will do for. The time that a job spends
/// behind a limit of its account or QOS does not count.
class StartWatch {
 public:
  /// An Overdue is the end of a job's wait. It names no node when all seem free.
  struct Overdue {
    std::vector<FleetHost> unavailable;
    std::string error;
  };

  /// Called with each fresh view of the job. Returns nothing while it may wait on, and once it has started.
  std::optional<Overdue> check(const Listed& job, const std::vector<std::string>& nodes,
                               const SlurmTarget& target);

 private:
  /// By Slurm's id.
  std::map<std::string, double> waiting_since_;
  double latest_start_ = 0;
  std::vector<NodeFacts> nodes_;
  double nodes_are_stale_at_ = 0;
};

}  // namespace paceline::launch::slurm
