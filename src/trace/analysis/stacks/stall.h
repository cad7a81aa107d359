#pragma once

#include <optional>
#include <string>

#include "job/finding.h"
#include "trace/analysis/diagnose.h"
#include "trace/analysis/stacks/standing.h"

// This header finds a hang in what was seen from outside a job: its stacks, its threads' states and NCCL's
// RAS.
namespace paceline::trace {

/// StallSearch is one of three answers: a hang, that the job moves, or neither.
struct StallSearch {
  std::optional<Finding> hang;
  bool moves = false;
  /// Without a hang, this says what was seen. It is empty when nothing was looked at.
  std::string note;
};

StallSearch find_stall(const EventTable& table, const Standings& standings, const DiagnoseOptions& options);

}  // namespace paceline::trace
