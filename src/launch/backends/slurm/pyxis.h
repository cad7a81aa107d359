#pragma once

#include <string>
#include <vector>

#include "experiment/experiment.h"
#include "job/job.h"

// These functions have Slurm's plug-in Pyxis start a job's containers, as like Docker's as it allows.
namespace paceline::launch::slurm {

/// srun's arguments for a job in a Pyxis container, in which `folder` and `payload` keep their paths. Throws
/// InputError for a path that Pyxis cannot be given.
std::vector<std::string> pyxis_arguments(const Job& job, const fs::path& folder, const fs::path& payload);

}  // namespace paceline::launch::slurm
