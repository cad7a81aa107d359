#include "cli/experiments.h"

#include <fmt/core.h>

#include "base/documents/yaml.h"
#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/options.h"
#include "doors/aorta/recipe.h"
#include "driver/driver.h"
#include "driver/options.h"
#include "engine/run_folder.h"
#include "engine/verdicts/screening.h"
#include "experiment/batch_script.h"
#include "experiment/experiment_file.h"
#include "launch/images/images.h"
#include "launch/make_job.h"
#include "launch/targets.h"
#include "report/junit.h"
#include "workloads/catalogue.h"

namespace paceline::cli {
namespace {

Experiment from_command(const std::vector<std::string>& command) {
  if (command.empty())
    throw InputError("nothing to run: give a FILE, or a command after --; see paceline run --help");
  Experiment experiment{.name = shortened(fs::path(command.front()).filename().string(), 100),
                        .file = "the command line"};
  if (experiment.name.empty())
    throw InputError("\"" + printable(command.front()) + "\" is not the name of a program");
  experiment.cases.push_back(
      {.name = "baseline", .job = {.command = {command.begin(), command.end()}}, .place = experiment.file});
  return experiment;
}

/// An experiment may start with "#!" too, or have a comment that looks like a directive.
bool is_batch_script(const std::string& text, const std::string& file) {
  const std::string plain = normalize_text(text);
  if (!plain.starts_with("#!") && !has_sbatch_lines(plain)) return false;
  if (plain.starts_with("#!") && has_sbatch_lines(plain)) return true;
  try {
    return !parse_document(text, file, RepeatedKeys::kKeepLast).is_map();
  } catch (const InputError&) {
    return !contains_any(split(plain, '\n').front(), {"paceline", "aorta"});
  }
}

Experiment from_batch_script(const std::string& file, const std::string& text, const Arguments& arguments) {
  // Slurm's default KillWait leaves a script 30 seconds to save its work.
  constexpr double kGraceSeconds = 25;
  if (!has_sbatch_lines(normalize_text(text)) && !arguments.has("--target")) {
    throw InputError(printable(file) + " is a script with no #SBATCH line. To run it here: paceline run -- " +
                     printable(shell_quote((fs::path(".") / file).string())) +
                     ". To submit it, add --target slurm");
  }
  check_batch_script(text, file);
  std::vector<std::string> command = arguments.command;
  command.insert(command.begin(), valid_utf8(file));
  Experiment experiment = from_command(command);
  experiment.file = experiment.cases[0].place = file;
  experiment.cases[0].job.batch_script = text;
  experiment.cases[0].job.stop_grace = kGraceSeconds;
  const Value slurm = "slurm";
  experiment.target = read_target(Field(slurm, file));
  return experiment;
}

Loaded from_file(const std::string& file, const Arguments& arguments, const Registry& registry) {
  const std::vector<std::string>& command = arguments.command;
  const std::string text = read_file(file, kMaxDocumentBytes);
  if (is_batch_script(text, file)) return {from_batch_script(file, text, arguments)};
  Value document = parse_document(text, file, RepeatedKeys::kKeepLast);
  if (!aorta::is_recipe(document)) {
    // aorta lets a repeated key pass. Here it is most likely a slip, which would silently drop a setting.
    document = parse_document(text, file, RepeatedKeys::kRefuse);
    const Field root = launch::experiment_in(Field(document, file));
    return {workloads::read_experiment(root, registry, {command.begin(), command.end()}), false,
            read_triage_keys(root)};
  }
  aorta::Recipe recipe = aorta::read_recipe(std::move(document), file, registry);
  Loaded loaded{aorta::to_experiment(recipe, registry, command), recipe.is_probe && command.empty()};
  driver::warn(recipe.warnings);
  return loaded;
}

void apply_options(const Arguments& arguments, const Registry& registry, Triage limits,
                   Experiment& experiment) {
  const bool tries = arguments.has("--try");
  if (tries) add_mitigation_cases(comma_items(arguments.values("--try")), registry, "--try", experiment);
  const bool screens = arguments.has("--screen");
  limits.screen |= screens;
  // One trial is what an experiment has when it gives no number, so --screen may replace it.
  const auto* fixed = std::get_if<Fixed>(&experiment.design);
  const bool is_unnumbered = fixed != nullptr && fixed->trials == 1 && !fixed->stop_after;
  if (arguments.has("--trials") || tries || (screens && is_unnumbered)) {
    const bool is_auto = lowercase(arguments.value("--trials").value_or("auto")) == "auto";
    const auto trials =
        is_auto ? std::nullopt : std::optional<int>(arguments.integer("--trials", 1, kMaxTrials));
    experiment.design = with_trials(experiment.design, trials, limits);
    for (Case& each : experiment.cases) each.trials.reset();
  }
  if (const auto most = arguments.integer("--max-trials", 1, kMaxTrials)) {
    if (experiment.trials()) throw InputError("--max-trials caps --trials auto; this run has a fixed number");
    limits.max_trials = static_cast<int>(*most);
    experiment.design = with_trials(experiment.design, std::nullopt, limits);
  }
  if (auto* triage = std::get_if<Triage>(&experiment.design)) triage->screen |= screens;
  if (screens || engine::screens_in_groups(experiment)) {
    if (const auto why = why_not_screened(experiment)) throw InputError("--screen: " + *why);
  }
  if (const auto text = arguments.value("--target")) {
    const Value target = parse_yaml(*text, "--target");
    experiment.target = read_target(Field(target, "--target"));
  }
  if (const auto seed = arguments.integer("--seed", 0)) experiment.seed = seed;
  for (const std::string& hook : arguments.values("--hook")) set_hook(hook, experiment.hooks);
  for (const Axis& axis : experiment.axes()) {
    if (arguments.has("--ranks") &&
        (axis.kind == Axis::Kind::kRanks || axis.kind == Axis::Kind::kRanksPerNode))
      throw InputError("the file sweeps " + axis.name + ", so --ranks cannot be given");
  }
  for (Case& each : experiment.cases) {
    if (const auto ranks = arguments.integer("--ranks", 1, kMaxRanks))
      each.job.ranks = {Ranks::Rule::kTotal, static_cast<int>(*ranks)};
    if (const auto runtime = driver::chosen_runtime(arguments)) each.job.container.runtime = *runtime;
    if (const auto timeout = arguments.duration("--timeout")) each.job.timeout = timeout;
    if (const auto timeout = arguments.duration("--hang-timeout")) each.job.hang_timeout = timeout;
    if (const auto warning = arguments.duration("--hang-warning")) each.job.hang_warning = warning;
    if (!each.job.trace &&
        (arguments.has("--trace") || arguments.has("--hang-timeout") || arguments.has("--hang-warning")))
      each.job.trace = TraceSettings{};
  }
}

int dry_run(Experiment& experiment, bool awaits_command) {
  driver::find_fleet_hosts(experiment);
  (awaits_command ? launch::check_target : driver::check)(experiment);
  const JobSpec& baseline = experiment.cases[experiment.baseline].job;
  if (const auto problem = launch::unknown_workload(baseline); problem && !baseline.workload.empty())
    driver::warn({*problem});
  hide_literal_secrets(experiment);
  driver::warn_about_input(experiment);
  fmt::print("{}", driver::describe_plan(experiment));
  return kExitGood;
}

}  // namespace

std::vector<Option> experiment_options(const std::vector<std::string>& names) {
  std::vector<Option> all = {
      {"FILE", "", "An experiment.yaml, a manifest, an aorta recipe or a script for sbatch"},
      {"--out", "DIR", "The run's folder (default: paceline-runs/NAME-TIME)"},
      {"--target", "YAML", "Where to run, such as slurm or '{ssh: {hosts: [a, b]}}'"},
      {"--ranks", "N", "Ranks in all"},
      {"--trials", "N|auto", "Trials of each case; auto runs as many as the verdicts need"},
      {"--max-trials", "N", "With auto, the most trials of one case (default 100)"},
      {"--try", "NAME,...|all", "Add a case for each of these mitigations; implies --trials auto", false,
       true},
      {"--screen", "", "Try the cases in groups, and confirm the survivor alone; for --trials auto"},
      driver::mitigations_file_option(),
      {"--timeout", "TIME", "Time limit of a trial, such as 90s or 30m"},
      {"--trace", "", "Record collectives, and name the rank that is at fault or slow"},
      {"--hang-timeout", "TIME",
       "Stop a trial whose ranks wait without progress (60s or more while they connect); "
       "implies --trace"},
      {"--hang-warning", "TIME", "Report such a wait, and let the trial go on; implies --trace"},
      {"--hook", "EVENT=COMMAND", "Call a command on a hang, a failure or the end, with the finding as JSON",
       false, true},
      {"--runtime", "NAME", "What runs the image: docker, podman, apptainer or pyxis"},
      {"--seed", "N", "For the order of trials and for $PACELINE_TRIAL_SEED"},
      live_output_option(),
      junit_option(),
      {"--dry-run", "", "Check the input and show the plan; start and write nothing"}};
  if (names.empty()) return all;
  return mapped(names,
                [&](const std::string& name) { return *std::ranges::find(all, name, &Option::names); });
}

void check_command(const Arguments& arguments) {
  for (const std::string& word : arguments.command) {
    if (valid_utf8(word) != word)
      throw InputError("the command cannot be stored, because \"" + printable(word) + "\" is not UTF-8");
  }
}

Loaded load_experiment(const Arguments& arguments) {
  check_command(arguments);
  Registry registry = load_registry(driver::mitigations_files(arguments));
  const auto file = arguments.value("FILE");
  Loaded loaded = file ? from_file(*file, arguments, registry) : Loaded{from_command(arguments.command)};
  loaded.registry = std::move(registry);
  return loaded;
}

int run_loaded(Loaded loaded, const Arguments& arguments) {
  auto& [experiment, awaits_command, limits, registry] = loaded;
  apply_options(arguments, registry, limits, experiment);
  const std::optional<fs::path> junit = junit_file(arguments);
  if (arguments.has("--dry-run")) return dry_run(experiment, awaits_command);

  const auto outer = driver::OuterRanks::find(false);
  driver::prepare(experiment, outer);
  for (const Case& each : experiment.cases) {
    if (const auto problem = launch::unknown_workload(each.job))
      throw InputError(each.place + ": " + *problem);
  }
  if (outer.is_follower()) return driver::OuterRanks::follow();
  if (const auto hint = engine::screening_hint(experiment)) fmt::print(stderr, "Note: {}\n", *hint);

  const driver::Options options{.live_output = arguments.has("--live-output"), .ranks = outer.lead()};
  const fs::path folder =
      arguments.has("--out") ? fs::path(*arguments.value("--out")) : engine::new_run_folder(experiment.name);
  driver::Run started = driver::Run::create(folder, std::move(experiment));
  const driver::Finished finished = started.finish(options);
  if (junit) report::write_junit(report::test_suite(finished.result, started.state()), *junit);
  return finished.exit_status();
}

}  // namespace paceline::cli
