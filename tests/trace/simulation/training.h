#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/table.h"

namespace paceline::testing {

/// A model trained in tensor, pipeline and data groups, on hosts whose clocks disagree, with one planted
/// fault.
struct Training {
  int tensor = 8;
  int pipeline = 8;
  int data = 16;
  int steps = 8;
  trace::Timing timing = trace::Timing::kBlocking;
  std::uint64_t seed = 1;

  std::optional<FindingKind> fault;
  std::vector<int> culprits;
  /// Of a straggler's work.
  double slowdown = 1.5;
  /// The last stage has this much more to do.
  double last_stage_load = 1;

  int ranks() const { return tensor * pipeline * data; }
};

/// A shape of 1,024 ranks, a kind of trace, a fault or none, and its culprits, all chosen by the seed.
Training random_training(std::uint64_t seed);

trace::EventTable simulate(const Training& training);

/// Empty when the findings are exactly the planted fault and its culprits; otherwise what they were.
std::string error_in(const std::vector<Finding>& findings, const Training& training);

}  // namespace paceline::testing
