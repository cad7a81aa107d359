#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/plan.h"

// Keeps cloudai-run.json, in which a results folder remembers the settings and command that started it.
namespace paceline::cloudai {

inline constexpr const char* kRecordFile = "cloudai-run.json";

/// `command` repeats the run from the working folder, and lacks --resume.
void write_record(const ScenarioPlan& plan, const std::vector<std::string>& command);

/// Throws InputError, naming what differs, unless the plan's root was started from the same settings.
void check_same_plan(const ScenarioPlan& plan);

/// Spells the command that resumes a scenario, for a shell. Empty unless `find_record` finds its record.
std::string resume_command(const fs::path& folder);

/// RecordedCommand is the command that started a scenario, as its record has it.
struct RecordedCommand {
  /// The scenario's results folder.
  fs::path root;
  fs::path directory;
  std::vector<std::string> words;
};
/// `folder` is a scenario's results folder, or that of one of its further sweeps.
std::optional<RecordedCommand> find_record(const fs::path& folder);

}  // namespace paceline::cloudai
