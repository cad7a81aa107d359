#include <fmt/core.h>

#include "agent/node/hardware.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/table.h"
#include "base/text.h"
#include "base/unicode.h"
#include "driver/driver.h"
#include "engine/planners/planner.h"
#include "engine/run_folder.h"
#include "engine/verdicts/notes.h"
#include "engine/verdicts/screening.h"
#include "experiment/space.h"
#include "launch/make_job.h"
#include "launch/targets.h"

namespace paceline::driver {
namespace {

std::string command_text(std::vector<Text> command, const Value& params) {
  for (Text& word : command) word.text = launch::with_params(word.text, params);
  return typed_form(command);
}

std::string program_text(const JobSpec& spec) {
  if (!spec.config.entries().empty()) return spec.workload + " " + to_json(spec.config);
  if (spec.command.empty()) return spec.workload;
  return (spec.workload.empty() ? "" : spec.workload + ": ") + command_text(spec.command, spec.params);
}

/// Names each step, with the start of its command unless that has several lines.
std::string steps_text(const std::vector<Step>& steps, const Value& params) {
  constexpr std::size_t kLongest = 160;
  const auto step_text = [&](const Step& step) {
    const std::string command = command_text(step.command, params);
    return step.name + (step.background ? " (in the background)" : "") +
           (command.find('\n') == std::string::npos ? ": " + shortened(command, kLongest) : "");
  };
  return join(mapped(steps, step_text), "; ");
}

/// Gives a line for the launcher, the tools and the steps around the command, where they are not `usual`'s.
std::string setup_lines(const JobSpec& spec, const JobSpec& usual, const std::string& prefix) {
  const auto parts_of = [](const JobSpec& job) {
    return Value::Map{{"Launcher", std::string(trim(job.launcher.name + " " +
                                                    command_text(job.launcher.args, job.params)))},
                      {"Tools", join(mapped(job.tools, &Tool::name), ", ")},
                      {"Before", steps_text(job.before, job.params)},
                      {"After", steps_text(job.after, job.params)}};
  };
  const Value others = Value::map(parts_of(usual));
  std::string lines;
  for (const auto& [label, text] : parts_of(spec)) {
    if (text != others[label])
      lines += printable(prefix + label + ": " + (text == "" ? "none" : text.text())) + "\n";
  }
  return lines;
}

std::string shape_text(const JobSpec& spec) {
  if (!spec.batch_script.empty()) return "by the script";
  const Ranks& ranks = spec.ranks;
  const std::string nodes = spec.nodes > 1 ? " on " + count_of(spec.nodes, "node") : "";
  if (ranks.count > 0)
    return std::to_string(ranks.count * (ranks.rule == Ranks::Rule::kTotal ? 1 : spec.nodes)) + nodes;
  const bool is_distributed = launch::fewest_ranks(spec, "") || !spec.launcher.is_direct();
  return (ranks.rule == Ranks::Rule::kPerGpu || is_distributed ? "auto" : std::to_string(spec.nodes)) + nodes;
}

/// What a trial on this machine would report about it.
Outcome seen_here(const JobSpec& spec) {
  const Environment variables = current_environment();
  Outcome seen{.gpu_vendor = agent::find_gpus(variables).vendor};
  for (const auto& [name, value] : spec.env) {
    const auto own = variables.find(name);
    if (own != variables.end() && value == Text(own->second)) seen.redundant_variables.push_back(name);
  }
  return seen;
}

/// What the first trial of each case would hand to a cluster, with capitals for what only a real run has.
std::string submissions_text(const Experiment& experiment, const std::vector<Case>& cases) {
  if (experiment.target.is_local()) return "";
  std::string text;
  for (int trial = 0; const Case& each : cases) {
    if (launch::unknown_workload(each.job)) continue;
    text += fmt::format("== {} #1\n{}\n", printable(each.name),
                        describe_first_job(experiment, each, "RUN", trial++));
  }
  return text;
}

/// The experiment's cases; or the points of a sweep, or some of them.
std::vector<Case> cases_to_show(const Experiment& experiment) {
  constexpr std::size_t kMostPoints = 64;
  if (experiment.axes().empty()) return experiment.cases;
  const Space space(experiment.cases, *experiment.search());
  std::vector<Case> cases;
  if (space.listed() && space.listed()->size() <= kMostPoints) {
    for (const Point& point : *space.listed()) cases.push_back(space.case_at(point, experiment.cases));
  } else {
    cases = cases_to_check(experiment);
    cases.resize(std::min(cases.size(), kMostPoints / 8));
  }
  return cases;
}

std::string scope_text(const Experiment& experiment, std::size_t shown) {
  if (const Fleet* fleet = experiment.fleet()) {
    const auto free =
        mapped(those(fleet->hosts, [](const FleetHost& host) { return host.why_unavailable.empty(); }),
               &FleetHost::name);
    return fmt::format("{} on {} of {}{}", count_of(std::ssize(experiment.cases), "check"), free.size(),
                       count_of(std::ssize(fleet->hosts), "node"),
                       free.empty() ? "" : " (" + printable(some_names(free)) + ")");
  }
  if (!experiment.search()) return count_of(std::ssize(experiment.cases), "case");
  const auto points = Space(experiment.cases, *experiment.search()).listed();
  return fmt::format("{} search among {}{}", name_of(experiment.search()->method),
                     points ? count_of(std::ssize(*points), "point") : "too many points to list",
                     points && points->size() == shown ? "" : fmt::format(" ({} are shown)", shown));
}

/// Says how a screen would treat the cases, or that one would pay.
std::string screening_text(const Experiment& experiment) {
  if (const auto hint = engine::screening_hint(experiment)) return "Note: " + *hint + "\n";
  if (!engine::screens_in_groups(experiment)) return "";
  std::vector<std::string> alone;
  for (const Case& each : experiment.cases) {
    if (!engine::differs_only_in_variables(each, experiment)) alone.push_back(printable(each.name));
  }
  return "The cases are screened in groups, whose trials are not counted below." +
         (alone.empty() ? ""
                        : " These differ in more than variables, and run alone: " + some_names(alone) + ".") +
         "\n";
}

}  // namespace

std::string describe_first_job(const Experiment& experiment, const Case& of, const fs::path& folder,
                               int trial) {
  const launch::RunPlace run{"ID", folder, fs::current_path()};
  Job job = engine::trial_job(experiment, of, 1, run.directory);
  job.id = fmt::format("{}-{}-1", run.id, trial);
  return launch::describe_submission(experiment, run, job, folder / engine::trial_folder(of.name, 1));
}

std::string describe_plan(const Experiment& experiment) {
  const std::vector<Case> cases = cases_to_show(experiment);
  const Case& baseline = cases[experiment.search() ? 0 : experiment.baseline];
  const bool has_baseline = !experiment.search() && !experiment.fleet() && !experiment.bisect() &&
                            !std::holds_alternative<Listed>(experiment.design);
  const std::string usual = program_text(baseline.job);
  Table table({"Case", ">Trials", "Ranks", "Variables", "Runs", "Changes nothing here"});
  std::string differences;
  for (const Case& each : cases) {
    const bool is_baseline = &each == &baseline;
    const Variables changes = is_baseline ? each.job.env : changed_variables(each.job, baseline.job);
    std::vector<std::string> assignments;
    for (const auto& [name, value] : changes) assignments.push_back(name + "=" + typed_form(value));
    const auto trials = experiment.search() ? experiment.trials().value_or(1)
                        : each.trials       ? each.trials
                                            : experiment.trials();
    const std::string program = program_text(each.job);
    const bool is_comparable = has_baseline && each.target.value_or(experiment.target).is_local() &&
                               !is_baseline && engine::differs_only_in_variables(each, experiment);
    table.add_row({each.name, trials ? std::to_string(*trials) : "auto", shape_text(each.job),
                   join(assignments, " "), program == usual ? "" : program,
                   is_comparable
                       ? engine::why_without_effect(changes, baseline.job, seen_here(each.job)).value_or("")
                       : ""});
    differences += setup_lines(each.job, baseline.job, each.name + " | ");
  }
  table.drop_empty_columns();
  std::string setup = setup_lines(baseline.job, {}, "");
  for (const auto& [event, command] : experiment.hooks.commands)
    setup += printable("On " + kHookEvents[event] + ": " + typed_form(command)) + "\n";
  return fmt::format(
      "{}: {}\nRuns: {}\n{}\n{}{}\n{}{}{}, {}{}. This was a dry run: nothing was started or written.\n",
      has_baseline ? "Baseline" : "First", printable(baseline.name), printable(usual), setup, table.to_text(),
      differences, submissions_text(experiment, cases), screening_text(experiment),
      scope_text(experiment, cases.size()), engine::stops_early(experiment) ? "at most " : "",
      count_of(static_cast<std::int64_t>(engine::most_trials(experiment)), "trial"));
}

}  // namespace paceline::driver
