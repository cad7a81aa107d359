#pragma once

#include <string>

#include "base/files.h"
#include "engine/run_state.h"

// These names and functions say where things lie in a run's folder.
namespace paceline::engine {

inline constexpr const char* kExperimentFile = "experiment.yaml";
inline constexpr const char* kResultFile = "result.json";
inline constexpr const char* kReportFile = "report.md";
/// This file holds a search's best point, as an experiment.
inline constexpr const char* kBestFile = "best.yaml";
inline constexpr const char* kPageFile = "report.html";
inline constexpr const char* kTrialsFolder = "trials";
/// In a trial's folder, this file tells of the latest stall that `hang_warning` reported. `find_hang_report`
/// in engine/hang_report.h reads it.
inline constexpr const char* kHangFile = "hang.json";

/// The name itself when it is safe as a file name; otherwise a safe likeness with a hash of it.
std::string folder_name(const std::string& name);

/// Returns a trial's folder, relative to the run's.
fs::path trial_folder(const std::string& case_name, int number);
fs::path trial_folder(const RunState& state, std::size_t trial);

/// Makes the folder `wanted`, or if that exists WANTED-2 and so on.
fs::path new_folder(const fs::path& wanted);
/// Makes PARENT/NAME-TIME.
fs::path new_run_folder(const std::string& experiment_name, const fs::path& parent = "paceline-runs");

/// Throws InputError when a run in `folder` would replace something.
void refuse_to_overwrite(const fs::path& folder);

/// Moves what an earlier attempt left into attempt-N/, so that it cannot be taken for this one's.
void set_aside_earlier_attempt(const fs::path& folder);

/// Deletes from a trial's folder what `level` does not keep. Links are left alone.
void prune_trial(const fs::path& folder, Retention level);

}  // namespace paceline::engine
