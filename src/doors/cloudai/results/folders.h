#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/plan.h"
#include "engine/run_state.h"

// CloudAI's folder for each run. The engine's own, under trials/, is where the job really writes its output.
namespace paceline::cloudai {

inline constexpr const char* kSlurmJobFile = "slurm-job.toml";

std::string local_time(const char* pattern, std::optional<double> unix_time = std::nullopt);
/// A path for --output, in which Slurm would replace %j and the like.
std::string slurm_file_pattern(const fs::path& path);

/// Makes OUTPUT/SCENARIO_TIME.
fs::path new_results_folder(const fs::path& output, const Scenario& scenario);

/// Each run's folder, with all that its job needs.
void write_folders(const Plan& plan);
/// Of a run that never started.
void remove_folder(const TestRun& run);

/// Lets stdout.txt and stderr.txt show a running trial's output.
void link_output(const TestRun& run, const fs::path& trial_folder);
/// Makes them files, and writes slurm-job.toml.
void collect_output(const Plan& plan, const TestRun& run, const engine::Trial& trial,
                    const fs::path& trial_folder);
bool is_collected(const TestRun& run);

/// Overwrites the secrets in the logs and scripts that a job has left in its folder.
void mask_secrets(const TestRun& run, const Environment& secrets);

}  // namespace paceline::cloudai
