#pragma once

#include "trace/readers/reader.h"

namespace paceline::trace {

bool is_pickle(std::string_view head);
bool is_flight_recorder_file(const Candidate& file);

/// `folder` is one of the two that the tracer keeps dumps in.
bool is_kept_by_tracer(const fs::path& file, std::string_view folder);

/// Adds to the tracer's own record what NCCL's dumps say of each GPU. Returns the files that added nothing.
std::vector<fs::path> read_backlogs(const std::vector<fs::path>& files, EventTable& table);

/// `table` may already hold the ranks' lives, from the tracer.
void read_flight_recorder(const std::vector<fs::path>& files, const ReadOptions& options, EventTable& table);

}  // namespace paceline::trace
