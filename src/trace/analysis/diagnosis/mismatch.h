#pragma once

#include <vector>

#include "job/finding.h"
#include "trace/analysis/matching.h"

namespace paceline::trace {

struct Mismatch {
  Finding finding;
  CommunicatorId communicator = 0;
  /// The ranks went on in step, so it explains no later hang or crash.
  bool survived = false;
  /// The trace sees only its queueing, and so cannot follow who came to wait for it.
  bool is_unseen = false;
};

/// Each communicator's first collective on whose kind, size, type, root or reduction the members disagree,
/// earliest first. Of several with the same culprits only the first is kept. Failing those, NCCL's messages
/// of unequal size.
std::vector<Mismatch> find_mismatches(const EventTable& table, const Matching& matching);

}  // namespace paceline::trace
