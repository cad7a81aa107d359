#pragma once

#include "trace/reader.h"

namespace paceline::trace {

bool is_pickle(std::string_view head);
bool is_flight_recorder_file(const Candidate& file);

/// `table` may already hold the ranks' lives, from the tracer.
void read_flight_recorder(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace
