#pragma once

#include <vector>

#include "trace/analysis/diagnosis/wait_graph.h"

namespace paceline::trace {

/// For a rank that others wait for and that seems to wait for nobody: the ranks that may be holding it up all
/// the same, in work whose end was not recorded. Empty when the record speaks against that.
std::vector<int> unseen_holders_of(const EventTable& table, const WaitGraph& graph, int rank);

}  // namespace paceline::trace
