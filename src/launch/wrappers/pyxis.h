#pragma once

#include <string>
#include <vector>

#include "job/job.h"

namespace paceline::launch {

bool uses_pyxis(const Job& job);

/// srun's arguments for the job's container. `folder` and `kit` keep their paths inside, where srun must then
/// start the kit's agent with --in-container. Throws InputError for a path that Pyxis cannot be given.
std::vector<std::string> pyxis_arguments(const Job& job, const fs::path& folder, const fs::path& kit);

}  // namespace paceline::launch
