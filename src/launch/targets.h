#pragma once

#include <memory>
#include <string>

#include "experiment/experiment.h"
#include "launch/backend.h"

// These functions check an experiment against its target, and lead from the target to its backend.
namespace paceline::launch {

/// Throws InputError for a case that the experiment's target could never run.
void check_target(const Experiment& experiment);

/// Throws RunError when a job that will run on this machine lacks its container runtime, its launcher or a
/// profiler. What an image holds, or what the job's own steps may yet install, is left to the node.
void preflight(const Experiment& experiment);

/// Turns `runtime: auto` into Pyxis for the cases on a Slurm that has it, unless another runtime works here
/// and so probably on the nodes. The choice cannot be left to the nodes, since srun starts such a container.
void settle_runtimes(Experiment& experiment);

/// The scripts, manifests or commands that `submit` would use. It touches nothing, and is empty for `local`.
std::string describe_submission(const Experiment& experiment, const RunPlace& run, const Job& job,
                                const fs::path& folder);

std::unique_ptr<Backend> make_backend(const Experiment& experiment);

}  // namespace paceline::launch
