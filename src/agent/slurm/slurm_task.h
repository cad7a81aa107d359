#pragma once

#include <string>

#include "base/files.h"

namespace paceline::agent {

/// Runs as one task of a Slurm step that has a task on each node. It runs the job in `folder` and talks
/// through the job's `Mailbox`. It throws only when it can leave no record, so that Slurm ends the other
/// tasks.
void run_slurm_task(const fs::path& folder, const std::string& job_id);

}  // namespace paceline::agent
