#include "doors/aorta/command/aorta.h"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>

#include "base/documents/yaml.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "doors/aorta/recipe.h"
#include "doors/aorta/trials.h"
#include "driver/driver.h"
#include "driver/options.h"
#include "engine/run_folder.h"
#include "experiment/experiment_file.h"
#include "job/fields.h"
#include "launch/make_job.h"
#include "report/bundle/bundle.h"

namespace paceline::aorta {
namespace {

constexpr const char* kDoorName = "aorta";
/// `aorta run` keeps its runs in this folder, beside the files that it writes for their trials.
constexpr const char* kCellRuns = "paceline-runs";

std::string own_command_line() {
  const std::string words = read_file("/proc/self/cmdline");
  const auto all = split(words, '\0');
  const auto first = std::ranges::find(all, "aorta");
  return first == all.end() ? "..." : shell_command({first + 1, all.end() - 1});
}

void check_launch(const Request& request, const Experiment& experiment, const driver::OuterRanks& outer) {
  for (const Case& each : experiment.cases) {
    if (launch::unknown_workload(each.job)) continue;
    const std::optional<int> fewest = launch::fewest_ranks(each.job, experiment.file);
    if (outer && !fewest) {
      throw InputError(request.recipe.is_probe
                           ? "a probe runs as one process; put the launcher inside the command after --"
                           : request.recipe.workload + " is a single process; run it without a launcher");
    }
    if (outer || fewest.value_or(1) == 1) continue;
    std::string ways = fmt::format(
        "  torchrun --standalone --nproc_per_node={0} $(which aorta) {1}\n  srun -n {0} aorta {1}", *fewest,
        own_command_line());
    if (const Value& path = request.invocation.source["path"]; !path.is_null()) {
      ways += fmt::format("\n  paceline run {} --ranks {}", shell_quote(path.text()), *fewest);
      for (const fs::path& sidecar : request.invocation.sidecars)
        ways += " --mitigations-file " + shell_quote(sidecar.string());
    }
    throw InputError(fmt::format(
        "{} needs at least {} ranks, and no launcher started this process. Any of these will work:\n{}",
        request.recipe.workload, *fewest, ways));
  }
}

bool never_started(const engine::Trial& trial) {
  return trial.outcome && !trial.outcome->metrics.contains(kWallTimeMetric);
}

bool some_cell_never_started(const engine::RunState& state) {
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    const auto started = [](const Outcome* outcome) { return outcome->metrics.contains(kWallTimeMetric); };
    if (std::ranges::none_of(state.outcomes(index), started)) return true;
  }
  return false;
}

bool is_worth_resuming(const driver::Run& earlier, const Experiment& experiment) {
  return to_value(experiment) == to_value(earlier.state().experiment()) &&
         earlier.identity().directory == fs::current_path() && has_same_tuning_variables(earlier.folder()) &&
         std::ranges::none_of(earlier.state().trials(), never_started);
}

/// A probe's folder is reused. The same probe goes on where it stopped; another must not report its trials.
driver::Run open_probe(const fs::path& folder, Experiment experiment) {
  std::optional<driver::Run> earlier;
  if (engine::holds_a_run(folder)) {
    earlier.emplace(driver::Run::reopen(folder));
    experiment.seed = earlier->state().experiment().seed;
    if (is_worth_resuming(*earlier, experiment)) {
      driver::warn({fmt::format("{} of this probe from {} are reused. For fresh ones, give another --ticket.",
                                count_of(static_cast<std::int64_t>(earlier->state().ended_count()), "trial"),
                                format_utc(earlier->identity().started))});
      return *std::move(earlier);
    }
  }
  if (earlier || fs::exists(folder / "matrix.json")) {
    const fs::path aside = engine::new_folder(folder.string() + ".earlier");
    fs::rename(folder, aside);
    driver::warn({"The earlier results under this ticket were moved to " + aside.string() + "."});
  }
  return driver::Run::create(folder, std::move(experiment), {kDoorName});
}

/// Fits the experiment to the launcher that started us, if any, and checks it.
driver::OuterRanks join_launch(const Request& request, Experiment& experiment) {
  auto outer = driver::OuterRanks::find(!request.recipe.is_probe);
  check_launch(request, experiment, outer);
  driver::prepare(experiment, outer);
  if (!outer.is_follower()) driver::warn(request.recipe.warnings);
  return outer;
}

/// Whether the folder holds a run of `aorta run`, which has one cell and no matrix.
bool is_single_cell(const fs::path& folder, const engine::RunState& state) {
  const std::vector<Case>& cases = state.experiment().cases;
  return cases.size() == 1 && cases[0].name == "run" && !cases[0].job.workload.empty() &&
         fs::canonical(folder).parent_path().filename() == kCellRuns;
}

/// Writes the files of `aorta run` from the run alone. Release 0.1.0 stored no notes, so its cell is taken to
/// be in the local environment, with the steps that its job was given.
void write_cell_files(const driver::Run& run) {
  const JobSpec& job = run.state().experiment().cases.front().job;
  const Value& notes = run.identity().door.notes;
  const Value& steps = notes.is_null() ? job.config["steps"] : notes["steps"];
  Cell cell{.name = "run",
            .mitigations = job.mitigations,
            .environment_name = notes.is_null() ? "local" : notes["environment"].text(),
            .steps = steps.is_null() ? 1 : static_cast<int>(steps.integer()),
            .collectors = notes.is_null() ? job.config["_aorta_collect"] : notes["collect"]};
  cell.environment.source = notes.is_null() ? "aorta" : notes["source"].text();
  if (!job.image.empty()) cell.environment.fields["docker"] = job.image;
  for (const auto& [field, value] : notes["fields"].entries()) cell.environment.fields[field] = value.text();
  const fs::path out = notes.is_null() ? fs::canonical(run.folder()).parent_path().parent_path()
                                       : run.identity().directory / notes["results"].text();
  for (const TrialView& trial : view_trials(cell, 0, run.state(), run.folder()))
    write_trial_files(trial, cell, {.workload = job.workload}, {}, out);
}

Value cell_notes(const Cell& cell, const fs::path& out) {
  return Value::map({{"results", out.string()},
                     {"steps", cell.steps},
                     {"collect", cell.collectors},
                     {"environment", cell.environment_name},
                     {"source", cell.environment.source},
                     {"fields", map_value(cell.environment.fields)}});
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

int run_matrix(const Arguments& arguments, Flow flow) {
  if (arguments.has("--list-patterns")) return list_patterns(arguments);
  Request request = matrix_request(arguments, flow);
  const Recipe& recipe = request.recipe;
  Experiment experiment = to_experiment(request.recipe, request.registry, arguments.command);
  if (arguments.has("--dry-run")) {
    driver::warn(recipe.warnings);
    hide_literal_secrets(experiment);
    fmt::print("{}", driver::describe_plan(experiment));
    return kExitGood;
  }
  const auto outer = join_launch(request, experiment);
  if (outer.is_follower()) return driver::OuterRanks::follow();

  const driver::Options options{.secrets = experiment.secrets, .ranks = outer.lead()};
  const fs::path out =
      arguments.value("--output").value_or(recipe.is_probe ? "probe_results" : "triage_results");
  const fs::path folder = matrix_folder(out, recipe);
  driver::Run run = recipe.is_probe ? open_probe(folder, std::move(experiment))
                                    : driver::Run::create(folder, std::move(experiment), {kDoorName});
  write_inputs(recipe, request.invocation, folder);
  const driver::Finished finished = run.finish(options);
  write_matrix(recipe, request.invocation, run, finished.result);
  fmt::print("Wrote {} to {}\n", recipe.is_probe ? "probe artifacts" : "matrix", folder.string());
  if (finished.signal != 0) return finished.exit_status();
  return some_cell_never_started(run.state()) ? kExitBadNews : kExitGood;
}

int run_single_cell(const Arguments& arguments) {
  Request request = single_cell_request(arguments);
  Experiment experiment = to_experiment(request.recipe, request.registry, {});
  const auto outer = join_launch(request, experiment);
  if (outer.is_follower()) return driver::OuterRanks::follow();

  const driver::Options options{.secrets = experiment.secrets, .ranks = outer.lead()};
  const fs::path out = arguments.value("--results-dir").value_or("results");
  const fs::path folder = engine::new_run_folder(experiment.name, out / kCellRuns);
  driver::Run run = driver::Run::create(folder, std::move(experiment),
                                        {kDoorName, cell_notes(request.recipe.cells.front(), out)});
  const driver::Finished finished = run.finish(options);
  write_cell_files(run);
  return finished.exit_status() == kExitGood ? kExitGood : kExitBadNews;
}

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

int probe_environment(const Arguments& arguments) {
  const fs::path path = arguments.value("--output").value_or("env.json");
  write_json(path, local_snapshot());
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

bool started_run(const fs::path& folder, const engine::StoredRun& run) {
  // Native runs lie in a folder of the same name, directly below where they were started.
  const bool is_in_results = fs::canonical(folder).parent_path().parent_path() != run.identity.directory;
  return fs::exists(folder / kInvocationFile) || (is_single_cell(folder, run.state) && is_in_results);
}

int resume_run(const fs::path& folder, const driver::Options& options) {
  driver::Run run = driver::Run::reopen(folder);
  const driver::Finished finished = run.finish(options);
  if (fs::exists(folder / kInvocationFile)) {
    rewrite_matrix(run, finished.result);
  } else if (!run.identity().door.notes.is_null() || is_single_cell(folder, run.state())) {
    write_cell_files(run);
  } else {
    driver::warn(
        {"the folder has no " + std::string(kInvocationFile) + ", so aorta's matrix is not written."});
  }
  return finished.exit_status();
}

Command aorta_command() {
  Command aorta{
      .name = "aorta",
      .summary = "aorta's command line, for its recipes and scripts",
      .subcommands = {matrix_group("triage", "A matrix over a workload", Flow::kWorkload),
                      matrix_group("sweep", "A matrix over a workload or a command", Flow::kEither),
                      matrix_command("probe", "Run a matrix over the command after --", Flow::kProbe),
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
