#pragma once

#include <optional>
#include <string>

#include "experiment/job_spec.h"
#include "experiment/targets/target.h"

// These functions apply a row of the table of launchers to a job.
namespace paceline::launch {

/// Why the job's launcher could never start it on the target, or nothing.
std::optional<std::string> launcher_problem(const JobSpec& spec, const Target& target);

/// Has the launcher start the main step's ranks, and gives them the variables that its framework reads.
Job with_launcher(Job job, const LauncherSettings& settings);

/// The launcher's own command, without the program that it is to start. Empty when it has none.
std::vector<Text> launcher_command(const LauncherSettings& settings, int nodes);

}  // namespace paceline::launch
