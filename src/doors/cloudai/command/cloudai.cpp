#include "doors/cloudai/command/cloudai.h"

#include <fmt/core.h>

#include "base/command.h"
#include "base/errors.h"
#include "doors/cloudai/files/schema.h"

namespace paceline::cloudai {
namespace {

using Action = int (*)(const Arguments&, const Log&);

/// CloudAI exits with 1 for whatever goes wrong once its command line has been read.
std::function<int(const Arguments&)> with_log(Action action) {
  return [action](const Arguments& arguments) {
    const Log log(arguments);
    try {
      return action(arguments, log);
    } catch (const std::exception& error) {
      log.write(Log::Level::kError, error.what());
      return kExitBadNews;
    }
  };
}

Option tests_option() { return {"--tests-dir", "DIR", "The folder of test files"}; }
Option hooks_option() { return {"--hook-dir", "DIR", "The folder of hooks; default: conf/hook"}; }

Command scenario_command(std::string name, std::string summary, Action action,
                         const std::vector<Option>& more) {
  std::vector<Option> options = {{"--system-config", "FILE", "The system; default: $CLOUDAI_SYSTEM_CONFIG"},
                                 {"--test-scenario", "FILE", "The scenario", true},
                                 tests_option(),
                                 hooks_option()};
  options.insert(options.end(), more.begin(), more.end());
  return {.name = std::move(name),
          .summary = std::move(summary),
          .options = std::move(options),
          .run = with_log(action)};
}

int install(const Arguments& arguments, const Log& log) {
  const Inputs inputs(arguments, Inputs::Purpose::kInstall, log);
  install_missing(inputs.plan, log);
  log.info("All that the scenario needs is installed in " + inputs.system.install.string());
  return kExitGood;
}

int list(const Arguments& arguments) {
  const std::string kind = arguments.value("KIND").value();
  if (kind != "reports" && kind != "agents") throw InputError("list takes reports or agents");
  for (const Key& key : kind == "agents" ? keys_of("agents") : key_of("scenario", "reports").keys) {
    const std::string meaning = arguments.has("--verbose") ? ": " + key.about : "";
    fmt::print("{}{}\n", key.name, key.about.empty() ? " (unsupported)" : meaning);
  }
  return kExitGood;
}

}  // namespace

Command cloudai_command() {
  const Option output{"--output-dir", "DIR", "In place of the system's output_path"};
  const Option runtime{
      "--runtime", "NAME",
      "For images: pyxis, docker, podman, apptainer, or none to run on the nodes themselves"};
  std::vector<Option> running = {output,
                                 {"--enable-cache-without-check", "", "Take everything to be installed"},
                                 {"--single-sbatch", "", "Run all cases in one Slurm job"},
                                 runtime};
  const Command dry_run = scenario_command("dry-run", "Write the folders and scripts, and start nothing",
                                           dry_run_scenario, running);
  running.push_back({"--resume", "DIR", "Go on with the interrupted run in this results folder"});
  return {
      .name = "cloudai",
      .summary = "CloudAI's command line, for its systems, tests and scenarios",
      .options = {{"--log-file", "FILE", "Default: debug.log"},
                  {"--log-level", "LEVEL", "What to print; default: INFO"}},
      .subcommands = {
          scenario_command("run", "Install what is missing, run a scenario and write its reports",
                           run_scenario, running),
          dry_run,
          scenario_command("generate-report", "Write the reports again, from Paceline's or CloudAI's results",
                           report_on_scenario,
                           {{"--result-dir", "DIR", "The scenario's results folder", true}}),
          scenario_command("install", "Fetch a scenario's images, repositories and models", install,
                           {output, runtime}),
          scenario_command("uninstall", "Remove what install fetched", uninstall_scenario, {output}),
          {.name = "verify-configs",
           .summary = "Check configuration files",
           .options = {{"PATH", "", "A file, or a folder to search", true}, tests_option(), hooks_option()},
           .run = with_log(verify_configs)},
          {.name = "list",
           .summary = "List the reports or the agents",
           .options = {{"KIND", "", "reports or agents", true}, {"-v,--verbose", "", "Say what each does"}},
           .run = list}}};
}

}  // namespace paceline::cloudai
