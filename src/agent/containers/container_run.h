#pragma once

#include <string>

#include "agent/run_job.h"

// A job with a container has two agents on each node. The first starts the container, and hands the job to
// the second on standard input, so that no secret is in the container's description. Stop requests follow on
// that stream, and its end cancels the job.
namespace paceline::agent {

/// The first agent's `run_job`. The container is gone when it returns.
NodeRecord run_in_container(const Job& job, const Placement& placement, int control);

/// Where the second agent leaves its record. Only the first makes that the node's, because a container that
/// has lost its first agent sees its ranks killed as strays, which is no failure of theirs.
fs::path draft_record_path(const Placement& placement);

/// A process that outlives a killed first agent: when `input` closes, it removes the container.
void sweep_container(int input, const std::string& runtime, const std::string& name);

}  // namespace paceline::agent
