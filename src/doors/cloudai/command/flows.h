#pragma once

#include "doors/cloudai/command/log.h"
#include "driver/driver.h"

namespace paceline::cli {

int run_scenario(const Arguments& arguments, const CloudaiLog& log);
int dry_run_scenario(const Arguments& arguments, const CloudaiLog& log);
int report_on_scenario(const Arguments& arguments, const CloudaiLog& log);

}  // namespace paceline::cli

namespace paceline::cloudai {

/// Whether this door started a run of release 0.1.0.
bool started_run(const fs::path& folder, const engine::StoredRun& run);
/// Repeats the scenario's recorded command with --resume, in its own directory, for `paceline resume`.
int resume_run(const fs::path& folder, const driver::Options& options);

}  // namespace paceline::cloudai
