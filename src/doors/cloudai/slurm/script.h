#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/plan.h"
#include "doors/cloudai/workload.h"

// cloudai_sbatch_script.sh. Paceline runs it on the first node of a job of its own, and it also works when
// it is handed to sbatch.
namespace paceline::cloudai {

inline constexpr const char* kScriptFile = "cloudai_sbatch_script.sh";
inline constexpr const char* kVariablesFile = "env_vars.sh";
inline constexpr const char* kNodeFactsFile = "node_facts.sh";

/// False where Paceline starts the tasks itself: on other systems, and with a runtime other than Pyxis.
bool runs_by_script(const System& system);

/// `srun` with the run's container, then `shape`, then the users' own options.
std::string srun_line(const TestRun& run, const Program& program, const std::string& shape);
/// `bash -c` with the run's variables and then `command`, which is expanded by each task.
std::string in_task_shell(const TestRun& run, const std::string& command);
/// The command behind the run's nsys, if any.
std::string profiled(const TestRun& run, const std::string& command);
/// All that one task runs where there is no env_vars.sh.
std::string task_command(const TestRun& run, const Program& program);
/// The lines of the script that run the workload.
std::string main_lines(const TestRun& run);

std::string variables_script(const TestRun& run);
std::string node_facts_script();
std::string job_script(const Plan& plan, const TestRun& run);

/// For --single-sbatch: it runs the one folder, relative to the root, that it is given, or else all.
std::string single_script(const Plan& plan);

}  // namespace paceline::cloudai
