#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/command.h"
#include "engine/journal.h"
#include "engine/result.h"
#include "launch/backends/outer.h"

// What the commands that run an experiment share.
namespace paceline::cli {

/// Checks every case, moves secrets out of the experiment's text and builds its Dockerfiles. Throws
/// InputError, or RunError when this machine lacks something.
void prepare(Experiment& experiment);

/// Gives every case the outer launcher's ranks. Throws InputError for a case that cannot run so.
void fit_to_launcher(const launch::OuterLaunch& outer, Experiment& experiment);

/// For rank 0 of an outer launcher, or for a lone Paceline.
std::unique_ptr<launch::Backend> backend_for(const Experiment& experiment,
                                             const std::optional<launch::OuterLaunch>& outer);

struct Finished {
  engine::Result result;
  /// The signal that interrupted the run, or 0.
  int signal = 0;

  int exit_status() const { return signal != 0 ? 128 + signal : result.exit_status; }
};

/// Runs what is left, writes the reports and prints the table. `shown_folder` is as the user named it.
Finished run_and_report(engine::Journal& journal, launch::Backend& backend, const fs::path& shown_folder);

/// What a run would do, for --dry-run.
std::string describe_plan(const Experiment& experiment);

Option mitigations_file_option();
std::vector<fs::path> mitigations_files(const Arguments& arguments);

/// From --runtime.
std::optional<Container::Runtime> chosen_runtime(const Arguments& arguments);

/// The items of options that repeat and take comma lists.
std::vector<std::string> comma_items(const std::vector<std::string>& values);

void warn(const std::vector<std::string>& warnings);

}  // namespace paceline::cli
