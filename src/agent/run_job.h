#pragma once

#include <string>
#include <vector>

#include "job/job.h"
#include "job/node_record.h"

// This header runs one node's part of a job: its steps in order, and then its record.
namespace paceline::agent {

/// A Placement says where one agent stands in its job.
struct Placement {
  /// The trial's folder as this node sees it.
  fs::path folder;
  int node = 0;
  /// How the other nodes reach node 0.
  std::string master_address = "127.0.0.1";
  /// An outer launcher has started one agent for each rank, and its rank variables stand.
  bool inherits_ranks = false;
  /// How to reach each node, in order, for launchers that want a list. When empty, all are this machine.
  std::vector<std::string> hosts;
  /// This agent already runs in the job's container, so it starts none.
  bool in_container = false;
};

/// Runs this node's part of the job to its end, leaves no process behind, and writes the node's record
/// into the folder. `control` is a stream for `stop_request`s, or -1.
NodeRecord run_job(const Job& job, const Placement& placement, int control);

/// Reads the job in `folder`, and moves the secrets that a backend handed over from this process's variables
/// into it.
Job take_stored_job(const fs::path& folder);

}  // namespace paceline::agent
