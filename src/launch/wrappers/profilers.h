#pragma once

#include <string>
#include <vector>

#include "job/job.h"

// These functions put profilers and other tools around a job.
namespace paceline::launch {

/// Wraps each rank in the tools, the first outermost, and adds their steps and services. The job must have
/// its launcher already.
Job with_tools(Job job, const std::vector<Tool>& tools);

/// Gives the name that one of a tool's steps has in the job. Its service is the step without a name.
std::string tool_step_name(const Tool& tool, const Step& step = {});

}  // namespace paceline::launch
