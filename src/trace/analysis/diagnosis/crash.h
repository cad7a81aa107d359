#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/wait_graph.h"

namespace paceline::trace {

struct Crash {
  Finding finding;
  Nanoseconds time = 0;
  /// The first to die was waiting, and ended itself as a time-out would have it.
  bool gave_up_waiting = false;
};

/// The rank that died first, and of its own accord. A job that was stopped gets a note on who stopped it.
std::optional<Crash> find_crash(const EventTable& table, const WaitGraph& graph,
                                const DiagnoseOptions& options, std::vector<std::string>& notes);

}  // namespace paceline::trace
