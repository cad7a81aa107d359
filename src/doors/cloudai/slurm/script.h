#pragma once

#include <string>

#include "doors/cloudai/plan.h"
#include "doors/cloudai/workload.h"

// Writes the text of cloudai_sbatch_script.sh. Paceline runs the script on the first node of a job of its
// own, and it also works when it is handed to sbatch.
namespace paceline::cloudai {

inline constexpr const char* kScriptFile = "cloudai_sbatch_script.sh";
inline constexpr const char* kVariablesFile = "env_vars.sh";
inline constexpr const char* kNodeFactsFile = "node_facts.sh";

/// The script is used on Slurm, unless the runtime is not Pyxis. Elsewhere Paceline starts the tasks itself.
bool runs_by_script(const System& system);

/// Spells `srun` with the run's container, then `shape`, then the users' own options.
std::string srun_line(const TestRun& run, const Program& program, const std::string& shape);
/// Spells `bash -c` with the run's variables and then `command`, which is expanded by each task.
std::string in_task_shell(const TestRun& run, const std::string& command);
/// Puts the run's nsys, if it has one, in front of a command.
std::string profiled(const TestRun& run, const std::string& command);
/// Gives all that one task runs where there is no env_vars.sh.
std::string task_command(const TestRun& run, const Program& program);
/// Gives the lines of the script that run the workload.
std::string main_lines(const TestRun& run);

std::string variables_script(const TestRun& run);
std::string job_script(const ScenarioPlan& plan, const TestRun& run);

/// The script of --single-sbatch runs all cases, or only the one whose folder below the root it is given.
std::string single_script(const ScenarioPlan& plan);

}  // namespace paceline::cloudai
