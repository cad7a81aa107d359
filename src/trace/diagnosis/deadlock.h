#pragma once

#include <string>
#include <vector>

#include "trace/diagnosis/wait_graph.h"

namespace paceline::trace {

struct Blame {
  std::vector<int> ranks;
  std::string evidence;
};

/// Names the ranks that stepped out of line where the cycle shows them, and otherwise all that are in it.
Blame explain_deadlock(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle);

/// Whether the cycle is only one batch of sends and receives on GPUs, each of whose ends has been issued.
bool is_one_exchange(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle);

}  // namespace paceline::trace
