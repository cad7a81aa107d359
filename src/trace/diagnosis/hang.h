#pragma once

#include <optional>
#include <string>

#include "experiment/finding.h"
#include "trace/diagnose.h"
#include "trace/diagnosis/wait_graph.h"

namespace paceline::trace {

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
