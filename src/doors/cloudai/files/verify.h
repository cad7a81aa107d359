#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace paceline::cloudai {

/// A Verification is what `verify-configs` found: how many files of each kind, and what is wrong with them.
struct Verification {
  int systems = 0;
  int tests = 0;
  int scenarios = 0;
  std::vector<std::string> errors;
  /// The warnings name what Paceline cannot run, or ignores, in valid files.
  std::vector<std::string> warnings;
};

/// Checks one file, or all below a folder, and the hooks. Without `tests_folder`, a scenario's test is the
/// nearest of that name among those files.
Verification verify_configs(const fs::path& path, const std::optional<fs::path>& tests_folder,
                            const fs::path& hook_folder);

}  // namespace paceline::cloudai
