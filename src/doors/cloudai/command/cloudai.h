#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/command.h"
#include "doors/cloudai/plan.h"
#include "driver/driver.h"

// These types and functions are CloudAI's command line.
namespace paceline::cloudai {

/// Log prints "[LEVEL] text" on standard output and errors on standard error, and writes both to
/// --log-file.
class Log {
 public:
  enum class Level { kDebug, kInfo, kWarning, kError };

  explicit Log(const Arguments& arguments);

  void write(Level level, const std::string& text) const;
  void info(const std::string& text) const { write(Level::kInfo, text); }
  void warn(const std::vector<std::string>& texts) const;

 private:
  Level least_ = Level::kInfo;
  Descriptor file_;
};

/// Inputs holds the system, the scenario and its tests, and the plan that follows from them and from
/// the state of the cluster. The plan has no results folder yet.
class Inputs {
 public:
  enum class Purpose { kRun, kDryRun, kInstall, kOffline };

  Inputs(const Arguments& arguments, Purpose purpose, const Log& log);
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;

  System system;
  Scenario scenario;
  ScenarioPlan plan;
};

/// Throws InputError when it is given and is no folder.
std::optional<fs::path> folder_option(const Arguments& arguments, const std::string& name);
fs::path hook_folder(const Arguments& arguments);

/// Throws RunError at the first thing that cannot be installed, and leaves no part of it behind.
void install_missing(const ScenarioPlan& plan, const Log& log);

int uninstall_scenario(const Arguments& arguments, const Log& log);
int run_scenario(const Arguments& arguments, const Log& log);
int dry_run_scenario(const Arguments& arguments, const Log& log);
int report_on_scenario(const Arguments& arguments, const Log& log);
/// Checks one file, or all below a folder, and the hooks. Without --tests-dir, a scenario's test is the
/// nearest of that name among those files.
int verify_configs(const Arguments& arguments, const Log& log);

/// Returns `paceline cloudai`, with all its subcommands.
Command cloudai_command();

/// Whether this door started a run of release 0.1.0.
bool started_run(const fs::path& folder, const engine::StoredRun& run);
/// Repeats the scenario's recorded command with --resume, in its own directory, for `paceline resume`.
int resume_run(const fs::path& folder, const driver::Options& options);

}  // namespace paceline::cloudai
