#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/analysis/diagnosis/wait_graph.h"

namespace paceline::trace {

struct Blame {
  std::vector<int> ranks;
  std::string evidence;
};

/// Names the ranks that stepped out of line where the cycle shows them, and otherwise all that are in it.
Blame explain_deadlock(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle);

/// Whether the cycle is only one batch of sends and receives on GPUs, each of whose ends has been issued.
bool is_one_exchange(const EventTable& table, const WaitGraph& graph, const std::vector<int>& cycle);

/// Why `blame` may be wrong, when one rank of a cycle may be stalled elsewhere instead of waiting.
std::optional<std::string> doubt_about_cycle(const EventTable& table, const WaitGraph& graph,
                                             const DeadEnd& end, const Blame& blame);

}  // namespace paceline::trace
