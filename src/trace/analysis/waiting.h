#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "trace/table.h"

// This header gives the data for a report's picture of when each rank waited.
namespace paceline::trace {

/// WaitingSlice is what one rank did in one slice of the job's time.
struct WaitingSlice {
  /// The share that it was held in communication. Nothing where its record cannot tell.
  std::optional<float> share;
  /// For most of it, the rank was in an operation that it never finished.
  bool stuck = false;
};

/// RankWaiting is one rank's row of the picture.
struct RankWaiting {
  int rank = 0;
  std::vector<WaitingSlice> slices;
  /// The share of its whole record that the rank was held in communication.
  std::optional<double> share;
  /// The first operation that it never finished, or null.
  const Operation* unfinished = nullptr;
};

/// WaitingMap is the whole picture.
struct WaitingMap {
  /// From the first operation after set-up to the last sign of any rank.
  Nanoseconds length = 0;
  /// Nothing says how long the last waits went on, and `length` has some room added for them.
  bool is_open_ended = false;
  /// Empty when the trace shows no waiting on any rank.
  std::vector<RankWaiting> ranks;
};

/// Gives a row for each of `ranks`, even one with no file. Align the clocks first. The table must outlive the
/// map.
WaitingMap map_waiting(const EventTable& table, const std::vector<int>& ranks, std::size_t slices);

}  // namespace paceline::trace
