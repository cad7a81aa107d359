#pragma once

#include "trace/readers/reader.h"

namespace paceline::trace {

bool is_telemetry_file(const Candidate& file);

/// Adds each GPU's samples to its host's counters, and each process's to those of the rank that it ran. The
/// samplers' warnings become the table's, once for all hosts that share them.
void read_telemetry(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace
