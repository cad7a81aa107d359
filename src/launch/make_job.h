#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "experiment/experiment.h"
#include "job/job.h"

// These functions check a case, fill in its parameters and make the job that the agents run.
namespace paceline::launch {

/// The job of a case, with its parameters filled in and its wrappers applied. The caller gives it an id.
/// Throws RunError for a workload that does not exist.
Job make_job(const Case& of, const Experiment& experiment);

/// Throws InputError for a case that could never run. An unknown workload is left to `make_job`.
void check_case(const Case& each, const Experiment& experiment);

/// Why the case's workload cannot run, or nothing.
std::optional<std::string> unknown_workload(const JobSpec& spec);

/// The fewest ranks that the workload needs; nothing for a single process.
std::optional<int> fewest_ranks(const JobSpec& spec, const std::string& file);

/// Replaces `{name}` by its value in `params`, and `{name:q}` by that value quoted for a shell, except after
/// a dollar sign.
std::string with_params(std::string_view text, const Value& params);
/// Does so in the commands and variables of a job, its steps, its tools and its launcher.
void fill_in_params(JobSpec& spec);

/// One warning for each parameter whose value a shell would not take as plain text where it is pasted.
std::vector<std::string> shell_syntax_warnings(const Experiment& experiment);

}  // namespace paceline::launch
