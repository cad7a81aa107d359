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

/// The time that Slurm's limit must leave for the nodes to import the job's image; 0 when they import none.
double import_seconds(const Job& job);

/// Whether Pyxis can run the image, and the job asks for nothing that only another runtime gives.
bool suits_pyxis(const JobSpec& spec);

}  // namespace paceline::launch::slurm
