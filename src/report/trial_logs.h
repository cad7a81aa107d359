#pragma once

#include <vector>

#include "logs/log_reader.h"

namespace paceline::report {

/// What a trial's main step printed, as far as its folder still has it. Throws InputError.
std::vector<logs::LogFile> main_logs(const fs::path& trial_folder);

}  // namespace paceline::report
