#include "driver/driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/secrets.h"
#include "base/text.h"
#include "driver/display.h"
#include "driver/hooks.h"
#include "driver/options.h"
#include "engine/run_folder.h"
#include "engine/run_loop.h"
#include "experiment/batch_script.h"
#include "experiment/secret_variables.h"
#include "experiment/space.h"
#include "launch/backends/outer/outer.h"
#include "launch/bisect/bisect_commits.h"
#include "launch/images/images.h"
#include "launch/make_job.h"
#include "launch/targets.h"
#include "race/settings/config.h"
#include "report/history/database.h"
#include "report/html/pages.h"
#include "report/views.h"

namespace paceline::driver {
namespace {

/// Lists the parameters and the commands' options that are named like a secret and have a literal value.
std::set<std::string> stored_secret_names(const JobSpec& spec) {
  std::set<std::string> names;
  const auto note = [&](const std::string& name, const std::string& value) {
    if (is_secret_name(name) && value.size() >= kShortestSecret && value.find_first_of("$-") != 0)
      names.insert(name);
  };
  const auto note_options = [&](const std::vector<Text>& command) {
    std::string option;
    for (const Text& each : command) {
      const std::string word =
          each.kind == Text::Kind::kLiteral ? launch::with_params(each.text, spec.params) : "";
      note(option, word);
      option = word.starts_with("--") ? word.substr(0, word.find('=')) : "";
      if (!option.empty() && option != word) note(std::exchange(option, ""), word.substr(word.find('=') + 1));
    }
  };
  for (const auto& [name, value] : spec.params.entries()) note(name, value.is_string() ? value.text() : "");
  note_options(spec.command);
  for (const Step& step : spec.before) note_options(step.command);
  for (const Step& step : spec.after) note_options(step.command);
  return names;
}

/// In an allocation of several nodes, it is easy to expect that a job of several nodes uses them.
void warn_about_idle_nodes(const Experiment& experiment) {
  const auto plays_nodes = [&](const Case& each) {
    return each.job.nodes > 1 && each.target.value_or(experiment.target).is_local();
  };
  if (parse_integer(environment_variable("SLURM_JOB_NUM_NODES").value_or("")).value_or(1) > 1 &&
      std::ranges::any_of(experiment.cases, plays_nodes)) {
    warn({"the target is local, so all of a trial's nodes run on " + host_name() +
          ". To use the nodes of this Slurm allocation, give target: slurm."});
  }
}

}  // namespace

OuterRanks OuterRanks::find(bool trust_variables) {
  OuterRanks ranks;
  if (const auto found = launch::find_outer_launch(trust_variables))
    ranks.launch_ = std::make_shared<launch::OuterLaunch>(*found);
  return ranks;
}

bool OuterRanks::is_follower() const { return launch_ && launch_->rank != 0; }

std::shared_ptr<launch::Backend> OuterRanks::lead() const {
  return launch_ ? launch::lead_outer_ranks() : nullptr;
}

int OuterRanks::follow() { return launch::follow_rank_zero(); }

void OuterRanks::fit(Experiment& experiment) const {
  if (trials_at_once(experiment) > 1)
    throw InputError(experiment.file +
                     ": under torchrun or srun, trials run one at a time; let Paceline start the ranks");
  for (const Axis& axis : experiment.axes()) {
    if (axis.kind != Axis::Kind::kParameter && axis.kind != Axis::Kind::kVariable)
      throw InputError(experiment.file + ": the launcher has fixed the ranks, so " + axis.name +
                       " cannot be swept");
  }
  for (const Case& each : cases_to_check(experiment)) {
    const JobSpec& spec = each.job;
    const int wanted = spec.ranks.count * (spec.ranks.rule == Ranks::Rule::kTotal ? 1 : spec.nodes);
    if (wanted != 0 && wanted != launch_->ranks) {
      throw InputError(fmt::format("{}: this asks for {}, but the launcher started {}", each.place,
                                   count_of(wanted, "rank"), launch_->ranks));
    }
    // Each rank has an agent of its own, which cannot wait for another's steps.
    const auto is_shared = [](const Step& step) { return step.scope != Scope::kEachRank; };
    if (std::ranges::any_of(spec.before, is_shared) || std::ranges::any_of(spec.after, is_shared)) {
      throw InputError(
          each.place +
          ": under torchrun or srun every step needs scope: each-rank; or let Paceline start the ranks");
    }
  }
  launch::adopt_shape(*launch_, experiment);
}

void check(const Experiment& experiment) {
  for (const Case& each : cases_to_check(experiment)) launch::check_case(each, experiment);
  launch::check_target(experiment);
}

void warn_about_input(const Experiment& experiment) {
  warn(launch::shell_syntax_warnings(experiment));
  const auto may_hang = [](const Case& each) { return !each.job.timeout && !each.job.hang_timeout; };
  if (experiment.fleet() && std::ranges::any_of(experiment.cases, may_hang))
    warn(
        {"each round waits for all its groups, so a node that hangs would stall the fleet; give --timeout."});
  std::set<std::string> about_scripts;
  for (const Case& each : experiment.cases) {
    for (std::string& warning : batch_script_warnings(each.job)) about_scripts.insert(std::move(warning));
  }
  warn({about_scripts.begin(), about_scripts.end()});
  std::set<std::string> names;
  for (const Case& each : cases_to_check(experiment)) names.merge(stored_secret_names(each.job));
  for (const std::string& name : names) {
    warn({name +
          " looks like a secret, and its value is stored with this run, as commands and params are stored as "
          "they are. Give it under env, where it is kept secret, and write {expand: \"${NAME}\"} in its "
          "place."});
  }
  if (!stores_url_password(experiment)) return;
  warn(
      {"a URL's password is stored with this run, as commands, params, config and files are stored as they "
       "are. Give the URL under env, where it is kept secret."});
}

void prepare(Experiment& experiment, const OuterRanks& outer) {
  if (outer && experiment.fleet())
    throw InputError("a fleet starts its own jobs, so run it once, and not under torchrun or srun");
  find_fleet_hosts(experiment);
  if (outer) outer.fit(experiment);
  check(experiment);
  for (const std::string& name : hide_literal_secrets(experiment)) {
    warn(
        {name + " is taken for a secret and is not stored; export it before you resume or repeat this run."});
  }
  warn_about_input(experiment);
  if (!outer) warn_about_idle_nodes(experiment);
  fetch_secrets(experiment);
  for (Case& each : experiment.cases) {
    if (each.job.workload == kRaceWorkload) each.job.config = race::with_variables_as_text(each.job.config);
  }
  launch::preflight(experiment);
  launch::settle_runtimes(experiment);
  launch::build_images(experiment, {});
  // Making a backend finds a missing sbatch or kubectl, and now there is no run's folder to leave behind.
  if (!outer) launch::make_backend(experiment);
}

Run Run::create(const fs::path& folder, Experiment experiment, engine::Door door) {
  return {engine::Journal::create(folder, std::move(experiment), std::move(door)), folder};
}

Run Run::reopen(const fs::path& folder, const std::function<void(Experiment&)>& upgrade) {
  return {engine::Journal::reopen(folder, upgrade), folder};
}

Finished Run::finish(const Options& options) {
  const auto display = make_display(options, folder());
  HookCaller observer(journal_, *display);
  Finished finished;
  try {
    finished = run_and_report(options, observer);
  } catch (const std::exception& error) {
    const bool is_bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
    observer.finish_in_error(error.what(), is_bad_input ? kExitBadInput : kExitCouldNotRun);
    throw;
  }
  std::fflush(stdout);
  observer.finish(finished.result, finished.exit_status());
  return finished;
}

Finished Run::run_and_report(const Options& options, engine::Observer& observer) {
  journal_.provide_secrets(options.secrets);
  const std::shared_ptr<launch::Backend> backend =
      options.ranks ? options.ranks : launch::make_backend(state().experiment());
  const bool has_table = options.display == Options::Display::kTable;
  const std::string resume_command = options.resume_command.empty()
                                         ? "paceline resume " + shell_quote(shown_.string())
                                         : options.resume_command;
  Finished finished;
  try {
    if (has_table) observer.say("Writing to " + shown_.string());
    finished.signal = engine::run_to_end(journal_, *backend, observer);
    finished.result = engine::make_result(state(), shown_);
    if (!finished.result.finished && !options.resume_command.empty())
      finished.result.commands = {resume_command};
    report::write_text_reports(state(), finished.result, folder());
    const fs::path page = folder() / engine::kPageFile;
    write_page(report::html::run_page({state(), finished.result, folder(), page, identity().directory}),
               page);
    if (has_table) observer.say("The report is " + (shown_ / engine::kPageFile).string());
  } catch (const std::exception& error) {
    // Without its folder there is nothing to resume, and whatever failed is only a symptom of that.
    journal_.check_in_place();
    throw RunError(
        fmt::format("{}\nThe trials so far are kept; go on with: {}", error.what(), resume_command));
  }
  if (finished.result.finished) launch::remove_checkouts(state().experiment());
  const std::string recurring = report::remember_run(journal_, finished.result);
  if (has_table) fmt::print("{}{}", report::terminal_view(finished.result, shown_), recurring);
  return finished;
}

}  // namespace paceline::driver
