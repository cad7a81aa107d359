#pragma once

#include <string>

// The ranks of an outer launcher know each other by a key that only their user has. It is never sent.
namespace paceline::launch {

inline constexpr const char* kLaunchKeyVariable = "PACELINE_LAUNCH_KEY";

/// A LaunchKey is the secret that the ranks share.
struct LaunchKey {
  std::string secret;
  /// The variable or the file that it came from, for messages.
  std::string source;
};

/// Takes the variable out of this process's environment, so that no child inherits it.
void withhold_launch_key();

/// The variable's value, or else the content of a private file that the first rank to need it makes. Throws
/// InputError for a key that others could guess or read, and RunError when there is no place for the file.
LaunchKey find_launch_key();

}  // namespace paceline::launch
