#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "base/errors.h"
#include "doors/madengine/command/common.h"
#include "doors/madengine/command/database.h"
#include "doors/madengine/command/report.h"
#include "doors/madengine/repository/cards.h"

namespace paceline::cli {
namespace {

int report_failure(const std::exception& error, int status) {
  fmt::print(stderr, "madengine: {}\n", error.what());
  return status;
}

void use_madengines_exit_codes(Command& command) {
  for (Command& child : command.subcommands) use_madengines_exit_codes(child);
  if (!command.run) return;
  const int for_unknown_tag = command.name == "discover" ? kMadFailure : kMadBuildFailed;
  command.run = [run = std::move(command.run), for_unknown_tag](const Arguments& arguments) {
    // Once a job runs, the engine takes the signal over.
    if (signal(SIGINT, [](int) { _exit(kMadFailure); }) == SIG_IGN) signal(SIGINT, SIG_IGN);
    try {
      return run(arguments);
    } catch (const madengine::UnknownTag& error) {
      return report_failure(error, for_unknown_tag);
    } catch (const InputError& error) {
      return report_failure(error, kMadBadArguments);
    } catch (const std::exception& error) {
      return report_failure(error, kMadFailure);
    }
  };
}

}  // namespace

Command madengine_command() {
  Command command{
      .name = "madengine",
      .summary = "madengine's command line, for MAD repositories",
      .footer = "Exit status: 0 success, 1 other failure, 2 a build failed, 3 a run failed, 4 bad settings.",
      .subcommands = {madengine_discover_command(), madengine_build_command(), madengine_run_command(),
                      madengine_report_command(), madengine_database_command()}};
  use_madengines_exit_codes(command);
  return command;
}

}  // namespace paceline::cli
