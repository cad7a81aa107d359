#pragma once

#include <vector>

#include "trace/analysis/straggler/own_time.h"

namespace paceline::trace {

/// The work that a rank queued for its device, and whose times the trace lacks. A rank that waits in such
/// work looks busy, so a victim would be taken for the straggler.
struct Untimed {
  /// When such work may have run. They are in no order, and may overlap.
  std::vector<Stretch> stretches;
  /// The long first calls in which the library made its connections.
  std::vector<Stretch> connecting;
  /// The share of the calls that lack the device's times, from the first that has them.
  double share_of_calls = 0;
  /// A graph may have gone on being replayed, without calls, after the last operation in the trace.
  bool may_replay_unseen = false;
};

Untimed find_untimed(const EventTable& table, int rank);

}  // namespace paceline::trace
