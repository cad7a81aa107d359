#pragma once

#include <string>
#include <vector>

namespace paceline::launch {

/// Something that a machine has or lacks.
struct Offer {
  /// "paceline", "hardware", "containers", "targets", "launchers", "profilers" or "libraries".
  std::string group;
  std::string name;
  bool available = false;
  /// What was found, or what its absence means.
  std::string detail;
};

/// Looks at this machine. It asks the container runtimes whether they work, and contacts no cluster.
std::vector<Offer> survey_machine();

}  // namespace paceline::launch
