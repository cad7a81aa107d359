#pragma once

#include <string>
#include <vector>

#include "base/command.h"
#include "doors/madengine/values.h"
#include "engine/run_state.h"

// What madengine's discover, build and run share.
namespace paceline::cli {

inline constexpr int kMadFailure = 1;
inline constexpr int kMadBuildFailed = 2;
inline constexpr int kMadRunFailed = 3;
inline constexpr int kMadBadArguments = 4;

Command madengine_discover_command();
Command madengine_build_command();
Command madengine_run_command();

Option mad_tags_option();
/// The context, the registry, and what is printed.
std::vector<Option> mad_shared_options();
/// `more` after `options`.
std::vector<Option> with_options(std::vector<Option> options, const std::vector<Option>& more);

/// Prints those that have not been printed yet, and empties the list.
void warn_once(madengine::Warnings& warnings);

/// The context that the flags give, whose warnings are printed.
Value mad_context(const Arguments& arguments);

void write_json(const fs::path& path, const Value& document);

/// The only trial of an experiment.
struct LoneTrial {
  /// Nothing when a signal cut it short.
  std::optional<Outcome> outcome;
  std::string handle;
  fs::path folder;
  Job job;
};
/// Runs it in a new folder below paceline-runs/. With `shows_output`, the steps' output is printed as it
/// comes.
LoneTrial run_lone_trial(Experiment experiment, bool shows_output);

}  // namespace paceline::cli
