#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

// Files under /proc, /sys and /dev come and go, so to these functions a missing one is simply empty.
namespace paceline::agent {

std::string read_system_file(const fs::path& path);
/// The paths in a folder, sorted.
std::vector<fs::path> folder_entries(const fs::path& folder);
/// The rest of the first line that starts with `label`, trimmed.
std::string_view labelled_value(std::string_view text, std::string_view label);

}  // namespace paceline::agent
