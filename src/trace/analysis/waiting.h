#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "trace/table.h"

namespace paceline::trace {

/// What one rank did in one slice of the job's time.
struct WaitingSlice {
  /// The share that it was held in communication. Nothing where its record cannot tell.
  std::optional<float> share;
  /// For most of it, the rank was in an operation that it never finished.
  bool stuck = false;
};

struct RankWaiting {
  int rank = 0;
  std::vector<WaitingSlice> slices;
  /// Over its whole record.
  std::optional<double> share;
  /// The first operation that it never finished, or null.
  const Operation* unfinished = nullptr;
};

struct WaitingMap {
  /// From the first operation after set-up to the last sign of any rank.
  Nanoseconds length = 0;
  /// Nothing says how long the last waits went on, and `length` has some room added for them.
  bool is_open_ended = false;
  /// Empty when the trace shows no waiting on any rank.
  std::vector<RankWaiting> ranks;
};

/// For each of `ranks`, also one that left no file. Align the clocks first. The table must outlive the map.
WaitingMap map_waiting(const EventTable& table, const std::vector<int>& ranks, std::size_t slices);

}  // namespace paceline::trace
