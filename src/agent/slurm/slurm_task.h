#pragma once

#include <string>

#include "agent/run_job.h"
#include "base/files.h"

namespace paceline::agent {

/// Runs as one task of a Slurm step that has a task on each node. It runs the job in `folder` and talks
/// through the job's `Mailbox`. It throws only when it can leave no record, so that Slurm ends the other
/// tasks.
void run_slurm_task(const fs::path& folder, const std::string& job_id);

/// These are the two halves of that. The first throws when the job must not run.
void note_start(const fs::path& folder, const std::string& job_id);
void run_slurm_node(Job job, Placement placement);

}  // namespace paceline::agent
