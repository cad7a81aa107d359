#include <fmt/core.h>

#include <iostream>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "doors/aorta/command/flows.h"
#include "doors/aorta/names.h"
#include "doors/aorta/probe_recipe.h"
#include "doors/aorta/snapshot.h"
#include "driver/options.h"
#include "report/bundle/bundle.h"

namespace paceline::aorta {

namespace {

int list_environments(const Arguments& arguments) {
  Table table({"NAME", "SOURCE", "DOCKER", "VENV"});
  const Registry registry = load_registry(driver::mitigations_files(arguments));
  for (const auto& entry : registry.environments) {
    const auto& fields = entry.second.fields;
    const auto field = [&](const char* key) { return fields.contains(key) ? fields.at(key) : "-"; };
    table.add_row({entry.first, entry.second.source, field("docker"), field("venv")});
  }
  fmt::print("{}", table.to_text());
  return kExitGood;
}

int list_patterns(const Arguments& arguments) {
  fmt::print("Pattern library version 1\n");
  if (arguments.has("--version")) return kExitGood;
  Table table({"ID", "REGEX"});
  for (const auto& [id, regex] : built_in_detectors()) {
    if (id.starts_with("tier4")) table.add_row({id, regex});
  }
  fmt::print("{}", table.to_text());
  return kExitGood;
}

int probe_environment(const Arguments& arguments) {
  const fs::path path = arguments.value("--output").value_or("env.json");
  make_directories(fs::absolute(path).parent_path());
  write_file_atomically(path, to_pretty_json(local_snapshot()));
  fmt::print("Wrote env probe to {}\n", path.string());
  return kExitGood;
}

bool ask_to_write(const report::BundleSummary& summary) {
  fmt::print(stderr, "{}Write {}? [y/N] ", describe(summary), summary.path.string());
  std::string answer;
  std::getline(std::cin, answer);
  return lowercase(trim(answer)) == "y" || lowercase(trim(answer)) == "yes";
}

int bundle(const Arguments& arguments) {
  const fs::path folder = *arguments.value("RUN_DIR");
  if (!fs::is_directory(folder)) throw UsageError(folder.string() + " is not a folder");
  if (!fs::exists(folder / "matrix.json") && !engine::holds_a_run(folder))
    throw InputError(folder.string() + " holds no results of a run");
  report::BundleRequest request{
      .folder = folder,
      .ticket = slug(arguments.value("--ticket").value_or(fs::canonical(folder).filename()))};
  if (request.ticket == kNoTicket) throw InputError("this run has no ticket; name one with --ticket");
  const fs::path recipe = arguments.value("--redaction-from").value_or(folder / kResolvedRecipeFile);
  if (arguments.has("--redaction-from") || fs::exists(recipe)) {
    const Value document = read_document(recipe, RepeatedKeys::kKeepLast);
    request.rules = read_redaction(Field(document, recipe));
  }
  if (const auto output = arguments.value("--output")) request.output = *output;
  if (arguments.has("--review")) request.approve = ask_to_write;
  const auto summary = report::write_bundle(request);
  if (!summary) throw RunError("nothing was written");
  fmt::print("{}Wrote bundle to {}\n", describe(*summary), summary->path.string());
  return kExitGood;
}

Command matrix_command(std::string name, std::string summary, Flow flow) {
  return {.name = std::move(name),
          .summary = std::move(summary),
          .options = matrix_options(flow),
          .takes_command = flow != Flow::kWorkload,
          .run = [flow](const Arguments& arguments) { return run_matrix(arguments, flow); }};
}

Command probe_command() {
  Command probe = matrix_command("probe", "Run a matrix over the command after --", Flow::kProbe);
  probe.options.insert(probe.options.end(), {{"--list-patterns", "", "Print the built-in output patterns"},
                                             {"--version", "", "With that, only their version"}});
  probe.run = [](const Arguments& arguments) {
    return arguments.has("--list-patterns") ? list_patterns(arguments) : run_matrix(arguments, Flow::kProbe);
  };
  return probe;
}

Command matrix_group(std::string name, std::string summary, Flow flow) {
  Command mitigations = driver::mitigations_command();
  mitigations.name = "list-mitigations";
  return {.name = std::move(name),
          .summary = std::move(summary),
          .subcommands = {matrix_command("run", "Run the matrix", flow),
                          mitigations,
                          {.name = "list-environments",
                           .summary = "List the environments",
                           .options = {driver::mitigations_file_option()},
                           .run = list_environments},
                          {.name = "list-patterns",
                           .summary = "List the built-in output patterns",
                           .options = {{"--version", "", "Only their version"}},
                           .run = list_patterns}}};
}

void use_aortas_exit_codes(Command& command) {
  for (Command& child : command.subcommands) use_aortas_exit_codes(child);
  if (!command.run) return;
  command.run = [run = command.run](const Arguments& arguments) {
    try {
      return run(arguments);
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception& error) {
      fmt::print(stderr, "aorta: {}\n", error.what());
      return kExitBadNews;
    }
  };
}

}  // namespace

Command aorta_command() {
  Command aorta{.name = "aorta",
                .summary = "aorta's command line, for its recipes and scripts",
                .subcommands = {matrix_group("triage", "A matrix over a workload", Flow::kWorkload),
                                matrix_group("sweep", "A matrix over a workload or a command", Flow::kEither),
                                probe_command(),
                                {.name = "run",
                                 .summary = "Run one cell",
                                 .options = single_cell_options(),
                                 .run = run_single_cell},
                                {.name = "bundle",
                                 .summary = "Pack a run for its ticket",
                                 .options = {{"RUN_DIR", "", "The run's folder", true},
                                             {"--ticket", "NAME", "Default: the folder's name"},
                                             {"--output", "PATH", "The archive, or a folder for it"},
                                             {"--review", "", "Show the counts, and ask before writing"},
                                             {"--redaction-from", "RECIPE", "Default: the run's own recipe"}},
                                 .run = bundle},
                                {.name = "env",
                                 .summary = "The environment",
                                 .subcommands = {{.name = "probe",
                                                  .summary = "Write a snapshot of this machine",
                                                  .options = {{"-o,--output", "FILE", "Default: env.json"}},
                                                  .run = probe_environment}}},
                                {.name = "agent",
                                 .summary = "Not supported",
                                 .takes_command = true,
                                 .run = [](const Arguments&) -> int {
                                   throw UsageError(
                                       "aorta agent is not supported; `paceline run --try all -- COMMAND` "
                                       "looks for a cure without a language model");
                                 }}}};
  use_aortas_exit_codes(aorta);
  return aorta;
}

}  // namespace paceline::aorta
