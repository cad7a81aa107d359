#pragma once

#include "job/finding.h"
#include "trace/analysis/diagnosis/wait_graph.h"

namespace paceline::trace {

/// Takes from a hang's culprits those that only look idle, because the source leaves out their messages.
Finding without_unseen_waiters(const EventTable& table, const WaitGraph& graph, const Finding& hang);

}  // namespace paceline::trace
