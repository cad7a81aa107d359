#pragma once

#include <string>

#include "agent/run_job.h"

// A job with a container has two agents on each node. The outer one starts the container, and hands the job
// to the inner one on standard input, so that no secret is in the container's description. Stop requests
// follow on that stream, and its end cancels the job.
namespace paceline::agent {

/// Runs the job as the outer agent. The container is gone when it returns.
NodeRecord run_in_container(const Job& job, const Placement& placement, int control);

/// Where the inner agent leaves its record. Only the outer agent makes that the node's record, because a
/// container that has lost its outer agent sees its ranks killed as strays, which is no failure of theirs.
fs::path draft_record_path(const Placement& placement);

/// Removes the container when `input` closes. It runs in a process that outlives a killed outer agent.
void sweep_container(int input, const std::string& runtime, const std::string& name);

}  // namespace paceline::agent
