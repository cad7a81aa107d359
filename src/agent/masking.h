#pragma once

#include "base/secrets.h"
#include "job/job.h"

// These functions keep secrets out of a job's output files.
namespace paceline::agent {

/// The job's secrets, and those among this process's variables.
Masks secret_masks(const Job& job);

/// Masks the output files in a trial's folder and in its earlier attempts. The agent masks what passes
/// through it, but a scheduler writes some output itself, and 0.1.0's agent masked only as it ended.
void mask_outputs(const Job& job, const fs::path& folder);

}  // namespace paceline::agent
