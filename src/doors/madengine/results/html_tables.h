#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace paceline::madengine {

/// The table alone, in the markup that pandas gives it. Every character past ASCII is an entity, since a
/// fragment cannot name its encoding.
std::string html_table(const fs::path& csv_file);

/// The folder's CSV files, sorted by name.
std::vector<fs::path> csv_files_in(const fs::path& folder);

/// A heading with the file's stem, and then its table, or else the reason why not, which joins `faults`.
std::string html_section(const fs::path& csv_file, std::vector<std::string>& faults);

}  // namespace paceline::madengine
