#pragma once

#include <string>

#include "base/files.h"

namespace paceline::launch {

/// One task of a Slurm step that has a task on each node. It runs the job in `folder` and talks through the
/// job's `Mailbox`. Throws when it can leave no record, which is the only case in which Slurm should end the
/// other tasks.
void run_slurm_task(const fs::path& folder, const std::string& job_id);

}  // namespace paceline::launch
