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

/// Only `cloudai run` judges these trials and gives them CloudAI's metrics. Both throw InputError.
void refuse_plain_resume(const fs::path& folder);
void refuse_plain_run(const Experiment& experiment);

}  // namespace paceline::cloudai
