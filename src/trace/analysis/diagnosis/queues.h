#pragma once

#include <vector>

#include "trace/analysis/diagnosis/standing.h"

namespace paceline::trace {

/// Adds to each rank's `stuck_in` the oldest work that its device cannot get past, and the collective that it
/// polls for.
///
/// Where only the queueing is seen, that is inferred: an operation cannot finish when a partner never issued
/// its part, or has it queued behind another that cannot finish.
void add_stuck_queues(const EventTable& table, std::vector<Standing>& standings);

}  // namespace paceline::trace
