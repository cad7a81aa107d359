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

/// Looks at this machine, and contacts no cluster. Unless `offline`, it asks the container runtimes whether
/// they work, and their daemons may be elsewhere.
std::vector<Offer> survey_machine(bool offline);

}  // namespace paceline::launch
