#include "cli/running.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "engine/planners/planner.h"
#include "engine/run_folder.h"
#include "engine/run_loop.h"
#include "engine/verdicts/notes.h"
#include "launch/agent/gpus.h"
#include "launch/images.h"
#include "launch/make_job.h"
#include "launch/needs.h"
#include "race/config_spelling.h"
#include "report/progress.h"
#include "report/views.h"
#include "report/write_reports.h"

namespace paceline::cli {
namespace {

std::string program_text(const JobSpec& spec) {
  if (spec.workload.empty()) {
    std::vector<Text> command = spec.command;
    for (Text& word : command) word.text = launch::with_params(word.text, spec.params);
    return typed_form(command);
  }
  return spec.config.entries().empty() ? spec.workload : spec.workload + " " + to_json(spec.config);
}

std::string shape_text(const JobSpec& spec) {
  const Ranks& ranks = spec.ranks;
  const std::string nodes = spec.nodes > 1 ? " on " + count_of(spec.nodes, "node") : "";
  if (ranks.count > 0)
    return std::to_string(ranks.count * (ranks.rule == Ranks::Rule::kTotal ? 1 : spec.nodes)) + nodes;
  const bool is_distributed = spec.workload == kRaceWorkload || spec.min_ranks ||
                              spec.launcher.kind != LauncherSettings::Kind::kDirect;
  return (ranks.rule == Ranks::Rule::kPerGpu || is_distributed ? "auto" : std::to_string(spec.nodes)) + nodes;
}

/// What a trial on this machine would report about it.
Outcome seen_here(const JobSpec& spec) {
  const Environment variables = current_environment();
  Outcome seen{.gpu_vendor = launch::find_gpus(variables).vendor};
  for (const auto& [name, value] : spec.env) {
    const auto own = variables.find(name);
    if (own != variables.end() && value == Text(own->second)) seen.redundant_variables.push_back(name);
  }
  return seen;
}

/// What the first trial of each case would hand to a cluster, with capitals for what only a real run has.
std::string submissions_text(const Experiment& experiment) {
  if (experiment.target.is_local()) return "";
  const launch::RunPlace run{"ID", "RUN", fs::current_path()};
  std::string text;
  for (int trial = 0; const Case& each : experiment.cases) {
    if (launch::unknown_workload(each.job)) continue;
    Job job = engine::trial_job(experiment, each, 1, run.directory);
    job.id = fmt::format("{}-{}-1", run.id, trial++);
    const fs::path folder = run.folder / engine::trial_folder(each.name, 1);
    text += fmt::format("== {}\n{}\n", printable(job.name),
                        launch::describe_submission(experiment, run, job, folder));
  }
  return text;
}

}  // namespace

void prepare(Experiment& experiment) {
  for (const Case& each : experiment.cases) launch::check_case(each, experiment);
  launch::check_target(experiment);
  for (const std::string& name : hide_literal_secrets(experiment)) {
    warn(
        {name + " is taken for a secret and is not stored; export it before you resume or repeat this run."});
  }
  fetch_secrets(experiment);
  for (Case& each : experiment.cases) {
    if (each.job.workload == kRaceWorkload) each.job.config = race::with_variables_as_text(each.job.config);
  }
  if (experiment.target.is_local()) launch::check_needs(experiment);
  launch::build_images(experiment, {});
}

void fit_to_launcher(const launch::OuterLaunch& outer, Experiment& experiment) {
  for (const Case& each : experiment.cases) {
    const JobSpec& spec = each.job;
    const int wanted = spec.ranks.count * (spec.ranks.rule == Ranks::Rule::kTotal ? 1 : spec.nodes);
    if (wanted != 0 && wanted != outer.ranks) {
      throw InputError(fmt::format("{}: this asks for {}, but the launcher started {}", each.place,
                                   count_of(wanted, "rank"), outer.ranks));
    }
    // Each rank has an agent of its own, which cannot wait for another's steps.
    const auto is_shared = [](const Step& step) { return step.scope != Scope::kEachRank; };
    if (std::ranges::any_of(spec.before, is_shared) || std::ranges::any_of(spec.after, is_shared)) {
      throw InputError(
          each.place +
          ": under torchrun or srun every step needs scope: each-rank; or let Paceline start the ranks");
    }
  }
  launch::adopt_shape(outer, experiment);
}

std::unique_ptr<launch::Backend> backend_for(const Experiment& experiment,
                                             const std::optional<launch::OuterLaunch>& outer) {
  return outer ? launch::lead_outer_ranks() : launch::make_backend(experiment);
}

Finished run_and_report(engine::Journal& journal, launch::Backend& backend, const fs::path& shown_folder) {
  Finished finished;
  try {
    report::Progress progress;
    progress.say("Writing to " + shown_folder.string());
    finished.signal = engine::run_to_end(journal, backend, progress);
    finished.result = engine::make_result(journal.history(), shown_folder);
    report::write_reports(journal.history(), finished.result, journal.folder());
  } catch (const std::exception& error) {
    throw RunError(fmt::format("{}\nThe trials so far are kept; go on with: paceline resume {}", error.what(),
                               shell_quote(shown_folder.string())));
  }
  fmt::print("{}", report::terminal_view(finished.result, shown_folder));
  return finished;
}

std::string describe_plan(const Experiment& experiment) {
  const Case& baseline = experiment.cases[experiment.baseline];
  const std::string usual = program_text(baseline.job);
  Table table({"Case", ">Trials", "Ranks", "Variables", "Runs", "Changes nothing here"});
  for (const Case& each : experiment.cases) {
    const bool is_baseline = &each == &baseline;
    const Variables changes = is_baseline ? each.job.env : changed_variables(each.job, baseline.job);
    std::vector<std::string> assignments;
    for (const auto& [name, value] : changes) assignments.push_back(name + "=" + typed_form(value));
    const auto trials = each.trials ? each.trials : experiment.trials;
    const std::string program = program_text(each.job);
    const bool is_comparable =
        experiment.target.is_local() && !is_baseline && differs_only_in_variables(each.job, baseline.job);
    table.add_row({each.name, trials ? std::to_string(*trials) : "auto", shape_text(each.job),
                   join(assignments, " "), program == usual ? "" : program,
                   is_comparable
                       ? engine::why_without_effect(changes, baseline.job, seen_here(each.job)).value_or("")
                       : ""});
  }
  table.drop_empty_columns();
  return fmt::format(
      "Baseline: {}\nRuns: {}\n\n{}\n{}{}, {}{}. This was a dry run: nothing was started or written.\n",
      printable(baseline.name), printable(usual), table.to_text(), submissions_text(experiment),
      count_of(std::ssize(experiment.cases), "case"), engine::stops_early(experiment) ? "at most " : "",
      count_of(static_cast<std::int64_t>(engine::most_trials(experiment)), "trial"));
}

Option mitigations_file_option() {
  return {.names = "--mitigations-file",
          .value_name = "FILE",
          .help = "More mitigations, environments and workloads",
          .repeatable = true};
}

std::vector<fs::path> mitigations_files(const Arguments& arguments) {
  const std::vector<std::string> names = arguments.values("--mitigations-file");
  return {names.begin(), names.end()};
}

std::optional<Container::Runtime> chosen_runtime(const Arguments& arguments) {
  const auto name = arguments.value("--runtime");
  if (!name) return std::nullopt;
  const auto found = std::ranges::find(runtime_names(), *name);
  if (found == runtime_names().end()) throw InputError("--runtime is one of " + join(runtime_names(), ", "));
  return static_cast<Container::Runtime>(found - runtime_names().begin());
}

std::vector<std::string> comma_items(const std::vector<std::string>& values) {
  std::vector<std::string> items;
  for (const std::string& value : values) {
    for (const std::string_view item : split(value, ',')) {
      if (!trim(item).empty()) items.emplace_back(trim(item));
    }
  }
  return items;
}

void warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "Warning: {}\n", printable(warning));
}

}  // namespace paceline::cli
