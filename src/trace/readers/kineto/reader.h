#pragma once

#include "trace/readers/reader.h"

namespace paceline::trace {

bool is_kineto_file(const Candidate& file);

/// A rank may have several files, one for each stretch of profiling. Throws InputError when the files
/// cannot be of one job.
void read_kineto(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace
