#pragma once

#include <string>
#include <vector>

#include "report/history/series.h"

namespace paceline::report {

std::string terminal_view(const std::vector<RunRecord>& runs);
/// history --json
Value to_value(const std::vector<RunRecord>& runs);

/// Lists the latest `most_rows` runs of each, and tells of every step.
std::string terminal_view(const std::vector<Series>& all, std::size_t most_rows);
/// history --metric NAME --json
Value to_value(const std::vector<Series>& all);

}  // namespace paceline::report
