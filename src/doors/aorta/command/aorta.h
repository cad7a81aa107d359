#pragma once

#include "base/command.h"
#include "base/errors.h"
#include "doors/aorta/output.h"

// These functions are aorta's command line, whose flags override a recipe or stand in for one.
namespace paceline::aorta {

/// A UsageError is a wrong command line. aorta exits with 2 for these alone, and with 1 for any other error.
class UsageError : public InputError {
 public:
  using InputError::InputError;
};

/// A Flow says what a command runs its matrix over: a workload, a probe's command, or either.
enum class Flow { kWorkload, kProbe, kEither };

std::vector<Option> matrix_options(Flow flow);
std::vector<Option> single_cell_options();

/// A Request is all that a command line asks for.
struct Request {
  Registry registry;
  Recipe recipe;
  Invocation invocation;
};

Request matrix_request(const Arguments& arguments, Flow flow);
Request single_cell_request(const Arguments& arguments);

/// Returns `paceline aorta`, with all its subcommands.
Command aorta_command();

/// Whether this door started a run of release 0.1.0.
bool started_run(const fs::path& folder, const engine::StoredRun& run);
/// Finishes a run for `paceline resume`, and writes its matrix or its trials' files.
int resume_run(const fs::path& folder, const driver::Options& options);

}  // namespace paceline::aorta
