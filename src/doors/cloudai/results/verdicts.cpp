#include "doors/cloudai/results/verdicts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/documents/toml.h"
#include "base/errors.h"
#include "base/text.h"
#include "doors/cloudai/results/folders.h"
#include "doors/cloudai/results/reward.h"
#include "doors/cloudai/workloads/output.h"
#include "engine/apply_workload.h"
#include "job/node_record.h"

namespace paceline::cloudai {
namespace {

using Status = Verdict::Status;

/// How a run's job ended.
struct Ending {
  /// Empty when it ended well.
  std::string failure;
  bool ran_out_of_time = false;
  /// The case that it ran beside had ended.
  bool was_stopped = false;
  bool was_cancelled = false;
  /// Slurm's record is missing, so it may have ended in any way, or still be running.
  bool is_unrecorded = false;
};

std::string why_cut_short(const Ending& ending) {
  if (ending.was_stopped) return "stopped when the case that it ran beside ended";
  if (ending.ran_out_of_time) return "stopped at its time limit";
  return ending.is_unrecorded ? std::string("perhaps cut short, since it has no ") + kSlurmJobFile : "";
}

std::string why_no_score(const TestRun& run, const Objective& objective) {
  const std::string& log = run.workload().log;
  std::string text =
      "no score: " + log + " lacks a value of " + join(texts_of(run.test["agent_metrics"]), ", ");
  const auto astray = read_log(run.out / "stderr.txt").metrics;
  if (std::ranges::any_of(objective.metrics,
                          [&](const auto& metric) { return astray.contains(metric.name); }))
    text += "; stderr.txt has one, but only " + log + " is read";
  return text;
}

void score(const TestRun& run, Verdict& verdict) {
  const Objective objective = objective_of(run);
  std::map<std::string, double>& metrics = verdict.metrics;
  const auto printed = run.workload().metrics(run).empty() && !objective.metrics.empty()
                           ? read_log(run.out / run.workload().log).metrics
                           : std::map<std::string, double>{};
  for (const WorkloadMetric& metric : objective.metrics) {
    const std::string name = engine_metric(metric.name);
    if (printed.contains(metric.name)) metrics[name] = printed.at(metric.name);
    verdict.observed.push_back(metrics.contains(name) ? std::optional(metrics[name]) : std::nullopt);
  }
  verdict.reward = objective.reward(verdict.observed);
  if (verdict.reward && !objective.is_simple()) metrics[engine_metric("reward")] = *verdict.reward;
  if (!verdict.reward && !objective.metrics.empty()) verdict.details = why_no_score(run, objective);
}

Verdict judge(const TestRun& run, const Ending& ending) {
  Verdict verdict{.status = Status::kFailed};
  try {
    JobSpec rules;
    set_rules(run, rules);
    const engine::TrialOutput output{run.out, {{.log = {run.out / run.workload().log}, .stream = "stdout"}}};
    Outcome checked{.metrics = read_log(run.out / run.workload().log).metrics};
    engine::apply_workload(rules, output, checked);
    std::erase_if(checked.metrics,
                  [](const auto& each) { return !each.first.starts_with(engine_metric("")); });
    verdict.metrics = checked.metrics;
    verdict.reading = read_figures(run, checked.metrics);
    std::size_t steps = rules.metrics.empty() || !rules.metrics[0].last ? kLastSteps : 0;
    for (const DerivedMetric& metric : rules.metrics) {
      if (steps == 0) steps = engine::samples_of(metric, engine::files_of(output, "stdout")).size();
    }
    if (ending.was_cancelled) {
      verdict.status = Status::kCancelled;
      verdict.details = ending.failure;
      return verdict;
    }
    const bool is_excused = ending.was_stopped || (ending.ran_out_of_time && !rules.pass.tolerate.empty());
    const std::string problem = ending.was_stopped ? "" : checked.evidence;
    if (!problem.empty() || (!ending.failure.empty() && !is_excused)) {
      verdict.details = ending.failure.empty() ? problem : ending.failure;
      return verdict;
    }
    verdict.cut_short = why_cut_short(ending);
    verdict.details = ending.was_stopped ? "" : verdict.reading.summary;
    if (!verdict.cut_short.empty())
      verdict.details += (verdict.details.empty() ? "" : "; ") + verdict.cut_short;
    // The first steps of a run that then hung say nothing about its pace.
    if (run.step > 0 && !verdict.cut_short.empty() && steps < kLastSteps) {
      verdict.details = fmt::format("no score from {} of {} steps: {}", steps, kLastSteps, verdict.cut_short);
      verdict.status = ending.was_stopped     ? Status::kPassed
                       : ending.is_unrecorded ? Status::kUnknown
                                              : Status::kFailed;
      verdict.metrics.clear();
      return verdict;
    }
    if (run.step > 0) score(run, verdict);
    verdict.status = Status::kPassed;
  } catch (const InputError& error) {
    verdict.details = error.what();
  }
  return verdict;
}

/// With --single-sbatch, CloudAI has one record for all, whose steps name their output files.
Value stored_job(const Plan& plan, const TestRun& run) {
  if (fs::exists(run.out / kSlurmJobFile)) return read_toml(run.out / kSlurmJobFile);
  const fs::path shared = plan.root / kSlurmJobFile;
  if (!fs::exists(shared) || fs::file_size(shared) > kMaxTomlBytes) return {};
  const std::string output = "/" + (run.out.lexically_relative(plan.root) / "stdout.txt").string();
  const Value job = read_toml(shared);
  for (Value step : job["job_steps"].items()) {
    if (step["submit_line"].text().find(output) == std::string::npos) continue;
    // Slurm ends the steps of a job that is out of time by cancelling them.
    if (job["state"].text() == "TIMEOUT" && step["state"].text().starts_with("CANCELLED"))
      step.set("state", job["state"]);
    return step;
  }
  return {};
}

/// "*** JOB 7 ON node1 CANCELLED AT TIME DUE TO TIME LIMIT ***", or nothing.
std::string cancel_notice(const TestRun& run) {
  std::string notice;
  for_each_line(run.out / "stderr.txt", [&](std::string_view line) {
    if (line.ends_with("***") && line.find(" CANCELLED AT ") != std::string_view::npos &&
        !notice.ends_with("TIME LIMIT ***"))
      notice = line;
  });
  return notice;
}

Ending stored_ending(const TestRun& run, const Value& job) {
  const std::string state = job["state"].text();
  const std::string code = job["exit_code"].text();
  const std::string notice = job.is_null() || state.starts_with("CANCELLED") ? cancel_notice(run) : "";
  const bool timed_out = state == "TIMEOUT" || notice.ends_with("TIME LIMIT ***");
  const bool was_cancelled = !timed_out && (state.starts_with("CANCELLED") || !notice.empty());
  const bool is_noise = run.of->has_dependency(Dependency::Kind::kStopAfterEnd);
  Ending ending{.failure = notice,
                .ran_out_of_time = timed_out && (job.is_null() || code.starts_with("0:")),
                .was_stopped = was_cancelled && is_noise,
                .was_cancelled = was_cancelled && !is_noise,
                .is_unrecorded = job.is_null() && run.system->is_slurm()};
  if (!job.is_null() && (code != "0:0" || (state != "COMPLETED" && !state.empty())))
    ending.failure = "the job ended as " + state + " with the exit code " + code;
  // A job may exit with 0 after its command has crashed, or wait for the time limit.
  for (const fs::path& log : {run.out / run.workload().log, run.out / "stderr.txt"}) {
    const logs::Failure failure = read_log(log).failure;
    const bool is_wrong = failure.cause == Cause::kNan || failure.cause == Cause::kWrongResults;
    const bool is_crash = failure.cause != Cause::kNone && failure.cause != Cause::kUnknown &&
                          failure.cause != Cause::kTimeLimit;
    if (is_wrong || (is_crash && (job.is_null() || !ending.failure.empty()) && !ending.was_stopped))
      return {.failure = std::string(name_of(failure.cause)) + ": " + failure.evidence,
              .was_cancelled = ending.was_cancelled};
  }
  return ending;
}

}  // namespace

std::string name_of(Verdict::Status status) {
  return std::array{"NOT RUN", "PASSED", "FAILED", "UNKNOWN", "CANCELLED"}[static_cast<std::size_t>(status)];
}

void Verdicts::keep(const TestRun& run, Verdict verdict) {
  const auto [entry, is_new] = verdicts_.try_emplace(&run);
  if (is_new) order_[run.of].push_back(&run);
  verdict.visits = entry->second.visits + 1;
  // A point that failed once stays failed, however its next visit goes.
  if (entry->second.status != Status::kFailed) entry->second = std::move(verdict);
}

void Verdicts::add_trial(const TestRun& run, const fs::path& trial_folder, Outcome& outcome) {
  const bool passed = outcome.status == TrialStatus::kPassed;
  const std::vector<NodeRecord> records = read_node_records(trial_folder);
  const bool ran_through =
      !records.empty() && std::ranges::count(records, StopReason::kCancelled, &NodeRecord::stopped) == 0;
  const bool has_cause = outcome.cause != Cause::kNone && outcome.cause != Cause::kUnknown;
  Verdict verdict = judge(
      run, {.failure = passed ? ""
                              : (has_cause ? std::string(name_of(outcome.cause)) + ": " : "") +
                                    outcome.evidence + " ",
            .ran_out_of_time = outcome.status == TrialStatus::kFailed && outcome.cause == Cause::kTimeLimit,
            .was_stopped = passed && !ran_through});
  verdict.details = std::string(trim(verdict.details));
  if (passed != (verdict.status == Status::kPassed)) {
    outcome.status = passed ? TrialStatus::kFailed : TrialStatus::kPassed;
    outcome.cause = passed ? Cause::kUnknown : Cause::kNone;
    outcome.evidence = passed ? verdict.details : "";
  }
  for (const auto& [name, value] : verdict.metrics) outcome.metrics[name] = value;
  keep(run, std::move(verdict));
}

void Verdicts::add_folders() {
  for (const CasePlan& each : plan_.cases) {
    for (const TestRun& run : each.runs) {
      if (verdicts_.contains(&run) || !fs::is_directory(run.out)) continue;
      try {
        const Value job = stored_job(plan_, run);
        if (!job.is_null() || fs::exists(run.out / run.workload().log)) {
          keep(run, judge(run, stored_ending(run, job)));
        } else if (!each.is_swept()) {
          keep(run, {.status = !run.workload().has_check() ? Status::kUnknown : Status::kFailed,
                     .details = "the folder has no output and no exit status"});
        }
      } catch (const InputError& error) {
        keep(run, {.status = Status::kFailed, .details = error.what()});
      }
    }
  }
}

void Verdicts::take_ranking(const engine::Result& result, const RunIndex& index) {
  if (!result.search() || !result.best ||
      std::ranges::none_of(result.search()->progress, &engine::SearchResult::Step::is_rerun))
    return;
  const TestRun* best = index.find(result.cases[*result.best].name);
  if (best == nullptr) return;
  // A report may ask for another metric than the search did.
  const Objective objective = objective_of(*best);
  if (objective.metrics.empty() || objective.goal().metric != result.goal->metric ||
      objective.goal().direction != result.goal->direction)
    return;
  for (const engine::CaseResult& each : result.cases) {
    const auto found = verdicts_.find(index.find(each.name));
    if (!each.score || found == verdicts_.end() || found->second.observed.empty()) continue;
    Verdict& verdict = found->second;
    if (objective.is_simple()) verdict.observed[0] = each.score;
    verdict.reward = objective.is_simple() ? objective.reward(verdict.observed) : each.score;
  }
  confirmed_[best->of] = best;
  std::vector<int>& steps = ties_[best];
  for (const std::size_t tie : result.search()->ties) {
    if (const TestRun* run = index.find(result.cases[tie].name)) steps.push_back(run->step);
  }
}

std::optional<std::vector<int>> Verdicts::ties(const CasePlan& each) const {
  const auto found = ties_.find(best(each));
  return found == ties_.end() ? std::nullopt : std::optional(found->second);
}

const Verdict& Verdicts::of(const TestRun& run) const {
  static const Verdict not_run;
  const auto found = verdicts_.find(&run);
  return found == verdicts_.end() ? not_run : found->second;
}

std::vector<const TestRun*> Verdicts::ended(const CasePlan& each) const {
  const auto found = order_.find(each.of);
  return found == order_.end() ? std::vector<const TestRun*>{} : found->second;
}

const TestRun* Verdicts::best(const CasePlan& each) const {
  const auto confirmed = confirmed_.find(each.of);
  if (confirmed != confirmed_.end() && of(*confirmed->second).reward) return confirmed->second;
  const TestRun* best = nullptr;
  for (const TestRun* run : ended(each)) {
    if (of(*run).reward > (best == nullptr ? std::nullopt : of(*best).reward)) best = run;
  }
  return best;
}

bool Verdicts::any_failed() const {
  return std::ranges::any_of(verdicts_, [](const auto& entry) {
    return entry.second.status == Status::kFailed || entry.second.status == Status::kCancelled;
  });
}

}  // namespace paceline::cloudai
