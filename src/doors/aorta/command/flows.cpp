#include "doors/aorta/command/flows.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "doors/aorta/to_experiment.h"
#include "doors/aorta/trials.h"
#include "driver/running.h"
#include "engine/run_folder.h"
#include "experiment/experiment_file.h"
#include "launch/make_job.h"

namespace paceline::cli {
namespace {

constexpr int kAortaFailure = 1;

std::string own_command_line() {
  const std::string words = read_file("/proc/self/cmdline");
  const auto all = split(words, '\0');
  const auto first = std::ranges::find(all, "aorta");
  return first == all.end() ? "..." : shell_command({first + 1, all.end() - 1});
}

void check_launch(const Request& request, const Experiment& experiment,
                  const std::optional<launch::OuterLaunch>& outer) {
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

bool is_worth_resuming(const engine::Journal& earlier, const Experiment& experiment) {
  return to_value(experiment) == to_value(earlier.state().experiment()) &&
         earlier.identity().directory == fs::current_path() &&
         aorta::has_same_tuning_variables(earlier.folder()) &&
         std::ranges::none_of(earlier.state().trials(), never_started);
}

/// A probe's folder is reused. The same probe goes on where it stopped; another must not report its trials.
engine::Journal open_probe(const fs::path& folder, Experiment experiment) {
  std::optional<engine::Journal> earlier;
  if (engine::holds_a_run(folder)) {
    earlier.emplace(engine::Journal::reopen(folder));
    experiment.seed = earlier->state().experiment().seed;
    if (is_worth_resuming(*earlier, experiment)) {
      warn({fmt::format("{} of this probe from {} are reused. For fresh ones, give another --ticket.",
                        count_of(static_cast<std::int64_t>(earlier->state().ended_count()), "trial"),
                        format_utc(earlier->identity().started))});
      earlier->provide_secrets(experiment.secrets);
      return *std::move(earlier);
    }
  }
  if (earlier || fs::exists(folder / "matrix.json")) {
    const fs::path aside = engine::new_folder(folder.string() + ".earlier");
    fs::rename(folder, aside);
    warn({"The earlier results under this ticket were moved to " + aside.string() + "."});
  }
  return engine::Journal::create(folder, std::move(experiment));
}

/// Fits the experiment to the launcher that started us, if any, and checks it.
std::optional<launch::OuterLaunch> join_launch(const Request& request, Experiment& experiment) {
  auto outer = launch::find_outer_launch(!request.recipe.is_probe);
  check_launch(request, experiment, outer);
  if (outer) fit_to_launcher(*outer, experiment);
  prepare(experiment);
  if (!outer || outer->rank == 0) warn(request.recipe.warnings);
  return outer;
}

}  // namespace

int run_matrix(const Arguments& arguments, Flow flow) {
  Request request = matrix_request(arguments, flow);
  const aorta::Recipe& recipe = request.recipe;
  Experiment experiment = aorta::to_experiment(request.recipe, request.registry, arguments.command);
  if (arguments.has("--dry-run")) {
    warn(recipe.warnings);
    hide_literal_secrets(experiment);
    fmt::print("{}", describe_plan(experiment));
    return kExitGood;
  }
  const auto outer = join_launch(request, experiment);
  if (outer && outer->rank != 0) return launch::follow_rank_zero();

  const auto backend = backend_for(experiment, outer);
  const fs::path out =
      arguments.value("--output").value_or(recipe.is_probe ? "probe_results" : "triage_results");
  const fs::path folder =
      recipe.is_probe ? aorta::probe_folder(out, recipe) : aorta::new_matrix_folder(out, recipe);
  engine::Journal journal = recipe.is_probe ? open_probe(folder, std::move(experiment))
                                            : engine::Journal::create(folder, std::move(experiment));
  aorta::write_inputs(recipe, request.invocation, folder);
  const Finished finished = run_and_report(journal, *backend, folder);
  aorta::write_matrix(recipe, request.invocation, journal, finished.result);
  fmt::print("Wrote {} to {}\n", recipe.is_probe ? "probe artifacts" : "matrix", folder.string());
  if (finished.signal != 0) return finished.exit_status();
  return some_cell_never_started(journal.state()) ? kAortaFailure : kExitGood;
}

int run_single_cell(const Arguments& arguments) {
  Request request = single_cell_request(arguments);
  Experiment experiment = aorta::to_experiment(request.recipe, request.registry, {});
  const auto outer = join_launch(request, experiment);
  if (outer && outer->rank != 0) return launch::follow_rank_zero();

  const auto backend = backend_for(experiment, outer);
  const fs::path out = arguments.value("--results-dir").value_or("results");
  const fs::path folder = engine::new_run_folder(experiment.name, out / "paceline-runs");
  engine::Journal journal = engine::Journal::create(folder, std::move(experiment));
  const Finished finished = run_and_report(journal, *backend, folder);
  const aorta::Cell& cell = request.recipe.cells.front();
  for (const aorta::TrialView& trial : aorta::view_trials(cell, 0, journal.state(), journal.folder())) {
    aorta::write_trial_files(trial, cell, request.recipe, {}, out);
  }
  return finished.exit_status() == kExitGood ? kExitGood : kAortaFailure;
}

}  // namespace paceline::cli
