#pragma once

#include <string>
#include <vector>

#include "base/files.h"

// These functions keep what jobs need, such as repositories, models and image files, in a folder that several
// runs share. Something whose fetching was killed is never taken for whole.
namespace paceline::launch {

/// Waits until no other run installs into the folder, and keeps them out while the descriptor is open.
Descriptor lock_install_folder(const fs::path& folder);

bool is_installed(const fs::path& path);

/// Runs the commands that make `path`, with their output on standard error. When one fails, it throws
/// RunError and leaves no part behind, unless the commands can resume their own downloads.
void install(const fs::path& path, const std::vector<std::vector<std::string>>& commands, bool can_resume);

void uninstall(const fs::path& path);

}  // namespace paceline::launch
