#pragma once

#include "doors/aorta/command/flags.h"

// aorta's commands that run something. Each returns aorta's exit status.
namespace paceline::aorta {

int run_matrix(const Arguments& arguments, Flow flow);
int run_single_cell(const Arguments& arguments);

/// Returns `paceline aorta`, with all its subcommands.
Command aorta_command();

/// Whether this door started a run of release 0.1.0.
bool started_run(const fs::path& folder, const engine::StoredRun& run);
/// Finishes a run for `paceline resume`, and writes its matrix or its trials' files.
int resume_run(const fs::path& folder, const driver::Options& options);

}  // namespace paceline::aorta
