#include "doors/madengine/command/madengine.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "base/errors.h"
#include "doors/madengine/repository/cards.h"
#include "doors/madengine/repository/context.h"
#include "doors/madengine/repository/secrets.h"
#include "driver/options.h"

namespace paceline::madengine {
namespace {

void use_madengines_exit_codes(Command& command) {
  for (Command& child : command.subcommands) use_madengines_exit_codes(child);
  if (!command.run) return;
  const int for_unknown_tag = command.name == "discover" ? kMadFailure : kMadBuildFailed;
  command.run = [run = std::move(command.run), for_unknown_tag](const Arguments& arguments) {
    // Once a job runs, the engine takes the signal over.
    if (signal(SIGINT, [](int) { _exit(kMadFailure); }) == SIG_IGN) signal(SIGINT, SIG_IGN);
    try {
      return run(arguments);
    } catch (const std::exception& error) {
      fmt::print(stderr, "madengine: {}\n", error.what());
      if (dynamic_cast<const UnknownTag*>(&error) != nullptr) return for_unknown_tag;
      return dynamic_cast<const InputError*>(&error) != nullptr ? kMadBadArguments : kMadFailure;
    }
  };
}

}  // namespace

Option mad_tags_option() {
  return {.names = "-t,--tags",
          .value_name = "TAG,...",
          .help = "Models, by name or tag; NAME:a=1 adds --a 1 to the model's arguments",
          .repeatable = true,
          .takes_several = true};
}

std::vector<Option> with_shared_options(std::vector<Option> own) {
  own.insert(own.begin(), {mad_tags_option(),
                           {"-r,--registry", "NAME", "Where images are pushed"},
                           {"-c,--additional-context", "TEXT", "Settings, as JSON or a Python literal"},
                           {"-f,--additional-context-file", "FILE", "Settings, from a JSON file"},
                           {"--clean-docker-cache", "", "Build without the cache"},
                           {"-s,--summary-output", "FILE", "Write a summary as JSON"},
                           {"-l,--live-output", "", "Print output as it comes"},
                           {"-v,--verbose", "", "Accepted, without effect"}});
  return own;
}

void warn_once(const std::string& warning) {
  static std::set<std::string> said;
  if (said.insert(warning).second) driver::warn({warning});
}

Value mad_context(const Arguments& arguments) {
  Value context = read_context(arguments.value("--additional-context-file"),
                               arguments.value("--additional-context"), warn_once);
  for (const char* key : {"gpu_renderDs", "MAD_ROCM_PATH"}) {
    if (context.find(key) != nullptr)
      warn_once(std::string(key) + " has no effect, since GPUs are found through the kernel's own files");
  }
  warn_of_short_secrets(host_secrets(), warn_once);
  if (context.find("vllm") != nullptr) warn_once("vllm has no effect; give its settings in env_vars");
  return context;
}

Command madengine_command() {
  Command command{
      .name = "madengine",
      .summary = "madengine's command line, for MAD repositories",
      .footer = "Exit status: 0 success, 1 other failure, 2 a build failed, 3 a run failed, 4 bad settings.",
      .subcommands = {discover_command(), build_command(), run_command(), report_command(),
                      database_command()}};
  use_madengines_exit_codes(command);
  return command;
}

}  // namespace paceline::madengine
