#pragma once

#include <vector>

#include "base/command.h"
#include "doors/madengine/values.h"
#include "driver/driver.h"

// madengine's command line: its subcommands, the options that they share, and its part in `paceline resume`.
namespace paceline::madengine {

inline constexpr int kMadFailure = 1;
inline constexpr int kMadBuildFailed = 2;
inline constexpr int kMadRunFailed = 3;
inline constexpr int kMadBadArguments = 4;

Command madengine_command();

/// Recognises a model's run among those of release 0.1.0, which recorded no door.
bool started_run(const fs::path& folder, const engine::StoredRun& run);
/// Finishes a model's run, and writes its rows and files unless that has been done. Returns an exit status.
int resume_run(const fs::path& folder, const driver::Options& options);

Command discover_command();
Command build_command();
Command run_command();
Command report_command();
Command database_command();

Option mad_tags_option();
/// Puts the options that `build` and `run` share before those of one of them.
std::vector<Option> with_shared_options(std::vector<Option> own);

/// Prints a warning, unless it has been printed before.
void warn_once(const std::string& warning);

/// The context that the flags give, whose warnings are printed.
Value mad_context(const Arguments& arguments);

}  // namespace paceline::madengine
