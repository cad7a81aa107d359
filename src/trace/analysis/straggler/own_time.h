#pragma once

#include <utility>
#include <vector>

#include "trace/table.h"

// Arriving last proves nothing, since a rank may have been kept waiting in another communicator. What marks a
// straggler is its own time: the time between two exchanges that it spent outside all communication.
namespace paceline::trace {

using Stretch = std::pair<Nanoseconds, Nanoseconds>;

constexpr bool is_setup_or_finalize(OperationKind kind) {
  return kind == OperationKind::kSetup || kind == OperationKind::kFinalize;
}

/// Whether the rank's waits for its peers are in the trace. They are not where calls only queue work.
bool shows_waiting(const Rank& rank);

/// When the rank was held in communication that came to an end. In order of beginning; they may overlap.
std::vector<Stretch> blocked_stretches(const EventTable& table, const Rank& rank);

/// OwnTime says how one rank spent its time.
struct OwnTime {
  /// For each operation, the rank's own time before it began.
  std::vector<Nanoseconds> so_far;
  /// When own time cannot be told from waiting, because the device's times are missing or the library was
  /// connecting. They are in order, and apart.
  std::vector<Stretch> unknown;
  /// From the end of the rank's first operation to its last, without set-up and connecting.
  Nanoseconds active = 1;
  /// The share of the rank's work for which the device's times are missing.
  double untimed_share = 0;

  bool is_known(Stretch stretch) const;
};

/// By rank.
using OwnTimes = std::vector<OwnTime>;
OwnTimes measure_own_times(const EventTable& table);

}  // namespace paceline::trace
