#pragma once

#include <string>
#include <vector>

#include "base/command.h"
#include "experiment/experiment.h"

// The commands that run an experiment (run, fleet and bisect) share these options and steps.
namespace paceline::cli {

/// Loaded is the experiment that a file or a command gives.
struct Loaded {
  Experiment experiment;
  /// A probe's recipe can be checked before its command is known.
  bool awaits_command = false;
  /// The file's limits for `trials: auto`, which the command line may switch on.
  Triage limits;
  /// The mitigations, whose files may be pipes and so are read once.
  Registry registry;
};

/// Returns the options that these functions read, in the order of `names`, or all of them.
std::vector<Option> experiment_options(const std::vector<std::string>& names = {});

/// Throws InputError when the command after -- could not be stored.
void check_command(const Arguments& arguments);

/// Reads FILE or the command after --, without applying the other options.
Loaded load_experiment(const Arguments& arguments);

/// Applies the options, and then runs the experiment or shows its plan. Returns the exit status.
int run_loaded(Loaded loaded, const Arguments& arguments);

}  // namespace paceline::cli
