#pragma once

#include <optional>

#include "base/command.h"
#include "base/files.h"
#include "experiment/settings/log_settings.h"

// These options are shared by several of the native commands.
namespace paceline::cli {

Option live_output_option();

Option junit_option();
/// Throws InputError for a file that could not be written, so ask before anything runs.
std::optional<fs::path> junit_file(const Arguments& arguments);

Option threshold_option();
/// Returns --threshold as a fraction.
double chosen_threshold(const Arguments& arguments);

Option warmup_option();
Option log_config_option();
LogSettings log_settings_from(const Arguments& arguments);

}  // namespace paceline::cli
