#pragma once

#include <string>
#include <vector>

#include "job/job.h"

namespace paceline::launch {

/// Puts the tools round each rank, the first outermost, and their services beside the ranks.
Job with_tools(Job job, const std::vector<Tool>& tools);

std::string service_step_name(const Tool& tool);

}  // namespace paceline::launch
