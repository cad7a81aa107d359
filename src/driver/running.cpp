#include "driver/running.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/errors.h"
#include "base/text.h"
#include "base/unicode.h"
#include "driver/input_warnings.h"
#include "engine/run_folder.h"
#include "engine/run_loop.h"
#include "experiment/dependencies.h"
#include "experiment/space.h"
#include "launch/images/images.h"
#include "launch/make_job.h"
#include "launch/needs.h"
#include "race/settings/config_spelling.h"
#include "report/history/remember.h"
#include "report/progress.h"
#include "report/views.h"
#include "report/write_reports.h"

namespace paceline::cli {

void prepare(Experiment& experiment) {
  for (const Case& each : cases_to_check(experiment)) launch::check_case(each, experiment);
  launch::check_target(experiment);
  for (const std::string& name : hide_literal_secrets(experiment)) {
    warn(
        {name + " is taken for a secret and is not stored; export it before you resume or repeat this run."});
  }
  warn(input_warnings(experiment));
  fetch_secrets(experiment);
  for (Case& each : experiment.cases) {
    if (each.job.workload == kRaceWorkload) each.job.config = race::with_variables_as_text(each.job.config);
  }
  launch::check_needs(experiment);
  launch::build_images(experiment, {});
}

void fit_to_launcher(const launch::OuterLaunch& outer, Experiment& experiment) {
  if (trials_at_once(experiment) > 1)
    throw InputError(experiment.file +
                     ": under torchrun or srun, trials run one at a time; let Paceline start the ranks");
  for (const Axis& axis : experiment.search ? experiment.search->axes : std::vector<Axis>{}) {
    if (axis.kind != Axis::Kind::kParameter && axis.kind != Axis::Kind::kVariable)
      throw InputError(experiment.file + ": the launcher has fixed the ranks, so " + axis.name +
                       " cannot be swept");
  }
  for (const Case& each : cases_to_check(experiment)) {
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
    finished.result = engine::make_result(journal.state(), shown_folder);
    report::write_reports(journal.state(), finished.result, journal.folder(), journal.identity().directory);
    progress.say("The report is " + (shown_folder / engine::kPageFile).string());
  } catch (const std::exception& error) {
    throw RunError(fmt::format("{}\nThe trials so far are kept; go on with: paceline resume {}", error.what(),
                               shell_quote(shown_folder.string())));
  }
  report::remember_run(journal, finished.result);
  fmt::print("{}", report::terminal_view(finished.result, shown_folder));
  return finished;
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
