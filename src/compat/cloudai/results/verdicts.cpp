#include "compat/cloudai/results/verdicts.h"

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/text.h"
#include "base/toml/toml.h"
#include "compat/cloudai/results/folders.h"
#include "compat/cloudai/results/reward.h"
#include "compat/cloudai/workloads/output.h"
#include "experiment/node_record.h"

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
};

void score(const TestRun& run, Verdict& verdict) {
  const Objective objective = objective_of(run);
  std::map<std::string, double>& metrics = verdict.reading.metrics;
  const auto printed = run.workload().metrics == nullptr && !objective.metrics.empty()
                           ? read_log(run.out / run.workload().log).metrics
                           : std::map<std::string, double>{};
  for (const WorkloadMetric& metric : objective.metrics) {
    if (printed.contains(metric.name)) metrics[metric.name] = printed.at(metric.name);
    verdict.observed.push_back(metrics.contains(metric.name) ? std::optional(metrics[metric.name])
                                                             : std::nullopt);
  }
  verdict.reward = objective.reward(verdict.observed);
  if (verdict.reward && !objective.is_simple()) metrics["reward"] = *verdict.reward;
  if (!verdict.reward && !objective.metrics.empty())
    verdict.details =
        "no score: the output lacks a value of " + join(texts_of(run.test["agent_metrics"]), ", ");
}

Verdict judge(const TestRun& run, const Ending& ending) {
  Verdict verdict{.status = Status::kFailed};
  try {
    if (run.workload().read != nullptr) verdict.reading = run.workload().read(run);
    const bool is_excused =
        ending.was_stopped || (ending.ran_out_of_time && run.workload().may_reach_time_limit);
    const std::string problem = ending.was_stopped ? "" : verdict.reading.problem;
    if (!problem.empty() || (!ending.failure.empty() && !is_excused)) {
      verdict.details = ending.failure.empty() ? problem : ending.failure;
      return verdict;
    }
    verdict.details =
        ending.was_stopped ? "stopped when the case that it ran beside ended" : verdict.reading.summary;
    if (ending.ran_out_of_time) verdict.details += "; stopped at its time limit";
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
  for (const Value& step : job["job_steps"].items()) {
    if (step["submit_line"].text().find(output) != std::string::npos) return step;
  }
  return {};
}

Ending stored_ending(const TestRun& run, const Value& job) {
  const std::string state = job["state"].text();
  const std::string code = job["exit_code"].text();
  const bool was_cancelled = state.starts_with("CANCELLED");
  Ending ending{.ran_out_of_time = (state == "TIMEOUT" || was_cancelled) && code.starts_with("0:"),
                .was_stopped = was_cancelled && run.of->has_dependency(Dependency::Kind::kStopAfterEnd)};
  if (!job.is_null() && (code != "0:0" || (state != "COMPLETED" && !state.empty())))
    ending.failure = "the job ended as " + state + " with the exit code " + code;
  // A job may exit with 0 after its command has crashed, or wait for the time limit.
  for (const fs::path& log : {run.out / run.workload().log, run.out / "stderr.txt"}) {
    const logs::Failure failure = read_log(log).failure;
    const bool is_wrong = failure.cause == Cause::kNan || failure.cause == Cause::kWrongResults;
    const bool is_crash = failure.cause != Cause::kNone && failure.cause != Cause::kUnknown &&
                          failure.cause != Cause::kTimeLimit;
    if (is_wrong || (is_crash && (job.is_null() || !ending.failure.empty()) && !ending.was_stopped))
      return {.failure = std::string(name_of(failure.cause)) + ": " + failure.evidence};
  }
  return ending;
}

}  // namespace

std::string name_of(Verdict::Status status) {
  return std::array{"NOT RUN", "PASSED", "FAILED", "UNKNOWN"}[static_cast<std::size_t>(status)];
}

void Verdicts::keep(const TestRun& run, Verdict verdict) {
  const auto [entry, is_new] = verdicts_.try_emplace(&run);
  if (is_new) order_[run.of].push_back(&run);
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
  for (const auto& [name, value] : verdict.reading.metrics) outcome.metrics[engine_metric(name)] = value;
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
          keep(run, {.status = run.workload().read == nullptr ? Status::kUnknown : Status::kFailed,
                     .details = "the folder has no output and no exit status"});
        }
      } catch (const InputError& error) {
        keep(run, {.status = Status::kFailed, .details = error.what()});
      }
    }
  }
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
  return std::ranges::any_of(verdicts_,
                             [](const auto& entry) { return entry.second.status == Status::kFailed; });
}

}  // namespace paceline::cloudai
