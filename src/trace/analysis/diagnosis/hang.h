#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/wait_graph.h"

namespace paceline::trace {

/// What a hang's finding tells beside its culprits. docs/diagnosis.md explains each under its name.
struct HangDetails {
  std::vector<int> waiting;
  std::vector<int> cycle;
  std::vector<int> unrecorded;
  std::vector<int> suspects;
  std::vector<int> gpu_stuck;
  bool connecting = false;
  std::optional<Nanoseconds> lasted;
};

Finding make_hang(const EventTable& table, std::vector<int> culprits, std::string evidence,
                  const HangDetails& details);

struct HangSearch {
  std::optional<Finding> hang;
  /// Who was waiting for whom, when that falls short of a hang.
  std::string note;
  std::optional<Nanoseconds> undecided_for;
};

/// Waiting counts only up to `until`, when a rank died and waiting became the natural thing to do.
HangSearch find_hang(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                     Nanoseconds until);

}  // namespace paceline::trace
