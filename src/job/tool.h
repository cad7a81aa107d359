#pragma once

#include <map>
#include <string>
#include <vector>

#include "job/text.h"

namespace paceline {

/// In a tool's command and variables: a folder for the output of this tool and this rank.
inline constexpr const char* kProfileDirVariable = "PACELINE_PROFILE_DIR";
/// Below the trial's folder: TOOL/rank-N/.
inline constexpr const char* kProfilesFolder = "profiles";

/// A profiler, or anything else that goes round each rank's command.
struct Tool {
  std::string name;
  /// Goes before the rank's command. May be empty.
  std::vector<Text> command;
  /// Takes the place of `command` on a node that lacks its program.
  std::vector<Text> fallback;
  Variables env;
  /// Runs once on each node, beside the ranks.
  std::vector<Text> service;
  /// Written into the trial's folder.
  std::map<std::string, std::string> files;
  /// What it needs in a container, such as PERFMON.
  std::vector<std::string> capabilities;

  bool operator==(const Tool&) const = default;
};

/// Reads the keys that `map` has over `tool`. Variables and files are added to those that it has.
void read_tool_keys(const Field& map, Tool& tool);
Value to_value(const Tool& tool);

}  // namespace paceline
