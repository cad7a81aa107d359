#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/plan.h"

// What a results folder remembers of the files and the command that started it.
namespace paceline::cloudai {

inline constexpr const char* kRecordFile = "cloudai-run.json";

/// `command` repeats the run from the working folder, and lacks --resume.
void write_record(const Plan& plan, const std::vector<std::string>& command);

/// Throws InputError, naming what differs, unless the plan's root was started from the same settings.
void check_same_plan(const Plan& plan);

/// For a shell. Empty unless `folder` is one that `cloudai run` wrote, or a further sweep in one.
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
