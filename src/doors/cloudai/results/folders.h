#pragma once

#include <string>

#include "doors/cloudai/plan.h"
#include "engine/run_state.h"

// Writes CloudAI's folder for each run. The job's output goes to the engine's folder under trials/, and is
// linked or copied from there.
namespace paceline::cloudai {

inline constexpr const char* kSlurmJobFile = "slurm-job.toml";

std::string local_time(const char* pattern, std::optional<double> unix_time = std::nullopt);
/// Escapes a path for --output, in which Slurm would replace %j and the like.
std::string slurm_file_pattern(const fs::path& path);

/// Makes OUTPUT/SCENARIO_TIME.
fs::path new_results_folder(const fs::path& output, const Scenario& scenario);

/// Writes each run's folder, with all that its job needs.
void write_folders(const ScenarioPlan& plan);
/// Removes the folder of a run that never started.
void remove_folder(const TestRun& run);

/// Lets stdout.txt and stderr.txt show a running trial's output.
void link_output(const TestRun& run, const fs::path& trial_folder);
/// Turns stdout.txt and stderr.txt into files once the trial has ended, and writes slurm-job.toml.
void collect_output(const ScenarioPlan& plan, const TestRun& run, const engine::Trial& trial,
                    const fs::path& trial_folder);
bool is_collected(const TestRun& run);

/// Overwrites the secrets in the logs and scripts that a job has left in its folder.
void mask_secrets(const TestRun& run, const Environment& secrets);

}  // namespace paceline::cloudai
