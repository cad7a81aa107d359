#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/errors.h"
#include "base/table.h"
#include "base/text.h"
#include "doors/cloudai/command/cloudai.h"
#include "doors/cloudai/results/folders.h"
#include "doors/cloudai/results/record.h"
#include "doors/cloudai/results/reports.h"
#include "doors/cloudai/slurm/script.h"
#include "doors/cloudai/to_experiments.h"
#include "driver/driver.h"
#include "engine/run_folder.h"

namespace paceline::cloudai {
namespace {

using Purpose = Inputs::Purpose;
using Status = RunResult::Status;

/// A Follower carries the trials of one of a scenario's experiments over into CloudAI's folders and results.
class Follower : public engine::Observer {
 public:
  Follower(const ScenarioPlan& plan, ScenarioResults& results, fs::path folder)
      : plan_(plan), results_(results), folder_(std::move(folder)) {}

  void running(const engine::RunState& state, const std::vector<std::size_t>& trials) override {
    for (const std::size_t trial : trials) {
      const TestRun* run = seen_.insert(trial).second ? run_of(state, trial) : nullptr;
      if (run != nullptr) link_output(*run, folder_ / engine::trial_folder(state, trial));
    }
  }

  void ended(const engine::RunState& state, std::size_t trial) override { take(state, trial, true); }

  void take_earlier_trials(const engine::RunState& state) {
    for (std::size_t trial = 0; trial < state.trials().size(); ++trial) take(state, trial, false);
  }

 private:
  const TestRun* run_of(const engine::RunState& state, std::size_t trial) const {
    const engine::Trial& each = state.trials()[trial];
    return results_.index().find(state.case_at(each.case_index).name, each.number);
  }

  void take(const engine::RunState& state, std::size_t trial, bool is_new) {
    const engine::Trial& each = state.trials()[trial];
    const TestRun* run = run_of(state, trial);
    if (run == nullptr || !each.outcome || (!is_new && !fs::exists(run->out))) return;
    if (is_new || !is_collected(*run)) {
      collect_output(plan_, *run, each, folder_ / engine::trial_folder(state, trial));
      Environment secrets = secrets_of(plan_, *run);
      if (const auto token = environment_variable("HF_TOKEN")) secrets.emplace("$HF_TOKEN", *token);
      mask_secrets(*run, secrets);
    }
    results_.add_trial(*run, state.case_at(each.case_index).job, *each.outcome);
    if (is_new && run->step > 0)
      write_trajectory(*std::ranges::find(plan_.cases, run->of, &CasePlan::of), results_);
  }

  const ScenarioPlan& plan_;
  ScenarioResults& results_;
  fs::path folder_;
  std::set<std::size_t> seen_;
};

/// Runs or resumes one experiment of a scenario. Returns the signal that interrupted it, or 0.
int run_part(const ScenarioPlan& plan, Part part, ScenarioResults& results, bool live_output) {
  Follower follower(plan, results, part.folder);
  const driver::Options options{.display = driver::Options::Display::kProgress,
                                .live_output = live_output,
                                .secrets = part.experiment.secrets,
                                .observer = &follower,
                                .resume_command = resume_command(part.folder)};
  driver::Run run =
      engine::holds_a_run(part.folder)
          ? driver::Run::reopen(part.folder,
                                [&](Experiment& stored) { add_missing_rules(part.experiment, stored); })
          : driver::Run::create(part.folder, std::move(part.experiment), {"cloudai"});
  follower.take_earlier_trials(run.state());
  const driver::Finished finished = run.finish(options);
  results.take_ranking(finished.result);
  return finished.signal;
}

/// Whatever can be wrong with the files is found here, before there is a folder.
void check_runnable(const ScenarioPlan& plan, bool is_dry, const Log& log) {
  const RunIndex unique_names(plan);
  for (const Part& part : to_experiments(plan)) driver::check(part.experiment);
  for (const CasePlan& each : plan.cases) {
    const TestRun& run = each.runs.front();
    if (runs_by_script(*plan.system)) {
      job_script(plan, *std::ranges::min_element(each.runs, {}, &TestRun::nodes));
    } else if (const JobSpec job = to_job(plan, run);
               job.before.size() + job.after.size() <
               plan.scenario->before.size() + plan.scenario->after.size()) {
      log.warn({each.of->place + ": hooks with an image of their own run only on Slurm, and are left out"});
    }
    if (run.argument("hf_token").text() != "$HF_TOKEN" || secrets_of(plan, run).contains("HF_TOKEN") ||
        environment_variable("HF_TOKEN"))
      continue;
    const std::string problem = each.of->place + ": it needs a Hugging Face token; export HF_TOKEN";
    if (!is_dry) throw InputError(problem);
    log.warn({problem});
  }
  if (plan.single_sbatch && !runs_by_script(*plan.system) && !plan.scenario->before.empty())
    log.warn({"Without Pyxis, the pre_test hook runs before each case."});
}

void write_reports_and_table(const ScenarioPlan& plan, const ScenarioResults& results, const Log& log) {
  const std::vector<std::string> problems = write_reports(plan, results);
  const Sheet sheet = status_sheet(plan, results);
  Table table(sheet.headings);
  for (const auto& row : sheet.rows) table.add_row(row);
  if (is_enabled(plan, "status")) log.info(table.to_text());
  for (const CasePlan& each : plan.cases) {
    if (each.is_swept()) log.info(best_text(each, results));
  }
  if (results.any_failed() && is_enabled(plan, "tarball")) write_archive(plan);
  log.info("Results are in " + plan.root.string());
  if (!problems.empty()) throw RunError("some reports could not be written:\n" + join(problems, "\n"));
}

/// A sweep has done its work if some point has a score; a case that ran beside another may never start.
bool went_well(const CasePlan& each, const ScenarioResults& results) {
  const std::vector<const TestRun*> runs = results.ended(each);
  if (each.is_swept() && results.best(each) != nullptr) return true;
  const auto passed = [&](const TestRun* run) {
    return results.of(*run).status == Status::kPassed && results.of(*run).observed.empty();
  };
  return std::ranges::all_of(runs, passed) &&
         (runs.size() == each.runs.size() || each.of->has_dependency(Dependency::Kind::kStopAfterEnd));
}

void write_submissions(const ScenarioPlan& plan) {
  const RunIndex index(plan);
  for (Part& part : to_experiments(plan)) {
    hide_literal_secrets(part.experiment);
    for (const Case& each : part.experiment.cases) {
      const std::string text = driver::describe_first_job(part.experiment, each, part.folder);
      if (!text.empty()) write_file_atomically(index.find(each.name)->out / "submission.txt", text);
    }
  }
}

std::vector<std::string> repeated_command(const Arguments& arguments, const ScenarioPlan& plan) {
  std::vector<std::string> words = {"paceline", "cloudai", "run", "--system-config", plan.system->file};
  for (const char* option : {"--tests-dir", "--test-scenario", "--hook-dir", "--runtime"}) {
    if (const auto value = arguments.value(option)) words.insert(words.end(), {option, *value});
  }
  for (const char* flag : {"--single-sbatch", "--enable-cache-without-check"}) {
    if (arguments.has(flag)) words.emplace_back(flag);
  }
  return words;
}

}  // namespace

int run_scenario(const Arguments& arguments, const Log& log) {
  Inputs inputs(arguments, Purpose::kRun, log);
  ScenarioPlan& plan = inputs.plan;
  check_runnable(plan, false, log);
  const auto earlier = folder_option(arguments, "--resume");
  if (earlier && !engine::holds_a_run(*earlier))
    throw InputError("--resume: " + earlier->string() + " holds no run of Paceline's");
  if (earlier) {
    place_plan(plan, *earlier);
    check_same_plan(plan);
  }
  make_directories(inputs.system.install);
  if (!arguments.has("--enable-cache-without-check")) install_missing(plan, log);
  if (!earlier) place_plan(plan, new_results_folder(inputs.system.output, inputs.scenario));
  std::vector<Part> parts = to_experiments(plan);
  if (!earlier) {
    write_folders(plan);
    write_record(plan, repeated_command(arguments, plan));
  }
  for (Part& part : parts) {
    hide_literal_secrets(part.experiment);
    driver::prepare(part.experiment);
  }
  log.info("Running " + inputs.scenario.name + " in " + plan.root.string());

  ScenarioResults results(plan);
  int signal = 0;
  try {
    for (auto part = parts.begin(); part != parts.end() && signal == 0; ++part)
      signal = run_part(plan, std::move(*part), results, arguments.has("--live-output"));
  } catch (const RunError& error) {
    if (std::ranges::any_of(plan.cases, &CasePlan::is_swept))
      write_file_atomically(plan.root / "dse_failure.txt", std::string(error.what()) + "\n");
    throw;
  }
  fs::remove(plan.root / "dse_failure.txt");
  for (const CasePlan& each : plan.cases) {
    for (const TestRun& run : each.runs) {
      if (signal == 0 && results.of(run).status == Status::kNotRun && !is_collected(run)) remove_folder(run);
    }
  }
  write_reports_and_table(plan, results, log);
  if (signal != 0) {
    log.warn({"Interrupted. To go on, repeat the command with --resume " + shell_quote(plan.root.string())});
    return 128 + signal;
  }
  return std::ranges::all_of(plan.cases, [&](const CasePlan& each) { return went_well(each, results); })
             ? kExitGood
             : kExitBadNews;
}

int dry_run_scenario(const Arguments& arguments, const Log& log) {
  Inputs inputs(arguments, Purpose::kDryRun, log);
  ScenarioPlan& plan = inputs.plan;
  check_runnable(plan, true, log);
  make_directories(inputs.system.install);
  place_plan(plan, new_results_folder(inputs.system.output, inputs.scenario));
  write_folders(plan);
  if (!runs_by_script(inputs.system)) write_submissions(plan);
  const ScenarioResults no_results(plan);
  for (const CasePlan& each : plan.cases) {
    if (each.is_swept()) write_trajectory(each, no_results, true);
    log.info(size_text(each));
  }
  log.info("This was a dry run, and nothing was started. The files are in " + plan.root.string());
  return kExitGood;
}

int report_on_scenario(const Arguments& arguments, const Log& log) {
  Inputs inputs(arguments, Purpose::kOffline, log);
  ScenarioPlan& plan = inputs.plan;
  place_plan(plan, folder_option(arguments, "--result-dir").value());
  if (std::ranges::none_of(plan.cases,
                           [&](const CasePlan& each) { return fs::is_directory(plan.root / each.of->id); }))
    throw InputError("--result-dir: " + plan.root.string() + " has no folder for any case of " +
                     inputs.scenario.file);
  take_stored_points(plan);
  ScenarioResults results(plan);
  const std::vector<fs::path> folders = run_folders(plan);
  for (const fs::path& folder : folders) {
    const engine::StoredRun stored = engine::read_run(folder);
    Follower(plan, results, folder).take_earlier_trials(stored.state);
    results.take_ranking(engine::make_result(stored.state, folder));
  }
  if (folders.empty()) {
    results.add_folders(plan);
    for (const CasePlan& each : plan.cases) {
      const fs::path theirs = plan.root / each.of->id / "0" / "trajectory.csv";
      if (fs::exists(theirs))
        fs::copy_file(theirs, theirs.string() + ".orig", fs::copy_options::skip_existing);
    }
  }
  write_reports_and_table(plan, results, log);
  return kExitGood;
}

bool started_run(const fs::path& folder, const engine::StoredRun& /*run*/) {
  return find_record(folder).has_value();
}

int resume_run(const fs::path& folder, const driver::Options& options) {
  const std::optional<RecordedCommand> record = find_record(folder);
  if (!record)
    throw InputError(folder.string() + " has lost its " + kRecordFile + ", which names the scenario's files");
  std::error_code error;
  fs::current_path(record->directory, error);
  if (error)
    throw InputError(fmt::format("the scenario was started in {}, which cannot be entered: {}",
                                 record->directory.string(), error.message()));
  // The words are those of `repeated_command`: each option is followed by its value, if it has one.
  Arguments arguments{{{"--resume", {record->root}}}};
  std::vector<std::string>* values = nullptr;
  for (const std::string& word : record->words) {
    if (word.starts_with("--")) {
      values = &arguments.given[word];
    } else if (values != nullptr) {
      values->push_back(word);
    }
  }
  if (options.live_output) arguments.given["--live-output"];
  return run_scenario(arguments, Log(arguments));
}

}  // namespace paceline::cloudai
