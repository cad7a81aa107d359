#pragma once

#include <map>
#include <string>
#include <vector>

#include "job/step.h"

namespace paceline {

/// This variable gives a tool the folder for its output from one rank.
inline constexpr const char* kProfileDirVariable = "PACELINE_PROFILE_DIR";
/// This folder of a trial holds the tools' output, as TOOL/rank-N/.
inline constexpr const char* kProfilesFolder = "profiles";

/// A Tool is a profiler, or anything else that wraps each rank's command.
struct Tool {
  std::string name;
  /// Goes before the rank's command. May be empty.
  std::vector<Text> command;
  /// Takes the place of `command` on a node that lacks its program.
  std::vector<Text> fallback;
  Variables env;
  /// Runs once on each node, beside the ranks.
  std::vector<Text> service;
  /// These steps follow the job's own `before` steps, and precede its own `after` steps.
  std::vector<Step> before;
  std::vector<Step> after;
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
