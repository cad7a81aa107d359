#pragma once

#include "trace/readers/reader.h"

// Reads the files that Paceline's own recorder writes, also while the job runs. recorder/layout.h has their
// layout.
namespace paceline::trace {

bool is_native_file(const Candidate& file);
void read_native(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace
