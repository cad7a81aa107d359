#pragma once

#include <string>

#include "experiment/experiment.h"
#include "job/job.h"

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

/// One of Paceline's helpers, wherever the node has them.
Text helper_on_node(const std::string& name);

/// Replaces `{name}` by its value in `params`, and `{name:q}` by that value quoted for a shell, except after
/// a dollar sign.
std::string with_params(std::string_view text, const Value& params);

}  // namespace paceline::launch
