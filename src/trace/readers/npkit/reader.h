#pragma once

#include "trace/readers/reader.h"

namespace paceline::trace {

bool is_npkit_file(const Candidate& file);

/// Names events from `options.npkit_header`, else from a header that lies among the dump's files, else from
/// the built-in flavour that fits best.
void read_npkit(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace
