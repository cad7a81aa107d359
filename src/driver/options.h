#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/command.h"
#include "base/files.h"
#include "job/container.h"

// These command-line options and warnings are shared by the native commands and the doors.
namespace paceline::driver {

Option mitigations_file_option();
std::vector<fs::path> mitigations_files(const Arguments& arguments);

/// Returns `paceline mitigations`, which aorta has as `list-mitigations`.
Command mitigations_command();

/// Returns the container runtime that --runtime names.
std::optional<Container::Runtime> chosen_runtime(const Arguments& arguments);

/// Prints each warning on standard error.
void warn(const std::vector<std::string>& warnings);

}  // namespace paceline::driver
