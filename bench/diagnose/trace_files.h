#pragma once

#include "base/files.h"
#include "trace/table.h"

namespace paceline::bench {

/// Writes the files that the recorder would have left for a simulated MPI job that ran to its end.
void write_trace_files(const trace::EventTable& table, const fs::path& folder);

}  // namespace paceline::bench
