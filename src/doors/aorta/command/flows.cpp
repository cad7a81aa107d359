#include "doors/aorta/command/flows.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "doors/aorta/to_experiment.h"
#include "doors/aorta/trials.h"
#include "driver/driver.h"
#include "driver/options.h"
#include "engine/run_folder.h"
#include "experiment/experiment_file.h"
#include "launch/make_job.h"

namespace paceline::aorta {
namespace {

constexpr int kAortaFailure = 1;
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
    if (const auto& path = request.invocation.recipe_path) {
      ways += fmt::format("\n  paceline run {} --ranks {}", shell_quote(path->string()), *fewest);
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
  Value fields;
  for (const auto& [field, value] : cell.environment.fields) fields.set(field, value);
  return Value::map({{"results", out.string()},
                     {"steps", cell.steps},
                     {"collect", cell.collectors},
                     {"environment", cell.environment_name},
                     {"source", cell.environment.source},
                     {"fields", fields}});
}

}  // namespace

int run_matrix(const Arguments& arguments, Flow flow) {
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
  const fs::path folder = recipe.is_probe ? probe_folder(out, recipe) : new_matrix_folder(out, recipe);
  driver::Run run = recipe.is_probe ? open_probe(folder, std::move(experiment))
                                    : driver::Run::create(folder, std::move(experiment), {kDoorName});
  write_inputs(recipe, request.invocation, folder);
  const driver::Finished finished = run.finish(options);
  write_matrix(recipe, request.invocation, run, finished.result);
  fmt::print("Wrote {} to {}\n", recipe.is_probe ? "probe artifacts" : "matrix", folder.string());
  if (finished.signal != 0) return finished.exit_status();
  return some_cell_never_started(run.state()) ? kAortaFailure : kExitGood;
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
  return finished.exit_status() == kExitGood ? kExitGood : kAortaFailure;
}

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

}  // namespace paceline::aorta
