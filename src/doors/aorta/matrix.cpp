#include "doors/aorta/matrix.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "doors/aorta/snapshot.h"
#include "doors/aorta/to_experiment.h"
#include "stats/summary.h"

namespace paceline::aorta {
namespace {

using Trials = std::vector<TrialView>;

void count(Value& counts, const std::string& key) { counts.set(key, counts[key].integer() + 1); }

Value commonest_detector(const Trials& trials, std::vector<std::string> FiredDetectors::* kind) {
  Value counts;
  for (const TrialView& trial : trials) {
    for (const std::string& id : trial.outcome->detectors.*kind) count(counts, id);
  }
  const auto top = std::ranges::max_element(counts.entries(), {},
                                            [](const Value::Entry& entry) { return entry.value.integer(); });
  return top == counts.entries().end() ? Value() : Value(top->key);
}

void add_step_times(const Trials& trials, int steps, Value& cell) {
  std::vector<double> samples;
  std::vector<double> walls;
  // A trial that died before its first step has no step time; its wall time must not be pooled with real
  // ones.
  const bool per_step =
      std::ranges::any_of(trials, [](const TrialView& trial) { return !trial.step_times_ms.empty(); });
  for (const TrialView& trial : trials) {
    if (!trial.started()) continue;
    walls.push_back(trial.seconds());
    samples.insert(samples.end(), trial.step_times_ms.begin(), trial.step_times_ms.end());
    if (!per_step) samples.push_back(trial.seconds() * 1000 / steps);
  }
  const stats::Summary summary = samples.empty() ? stats::Summary{} : stats::summarize(samples);
  const double to_population = samples.empty() ? 0 : std::sqrt(1 - 1 / static_cast<double>(samples.size()));
  for (const auto& [name, value] : {std::pair{"mean", summary.mean},
                                    {"std", summary.deviation.value_or(0) * to_population},
                                    {"min", summary.min},
                                    {"max", summary.max},
                                    {"p50", summary.median},
                                    {"p90", summary.p90},
                                    {"p99", summary.p99}}) {
    cell.set(fmt::format("{}_step_time_ms", name), value);
  }
  cell.set("mean_wall_clock_sec", stats::moments(walls).mean);
  cell.set("step_time_source", samples.empty() ? "missing" : per_step ? "per_step" : "wall_clock_total");
  cell.set("step_times_ms", samples);
}

void add_iterations(const Trials& trials, Value& cell) {
  std::vector<std::int64_t> done;
  std::vector<std::int64_t> planned;
  for (const TrialView& trial : trials) {
    if (!trial.report) continue;
    done.push_back(trial.report->iterations_done);
    planned.push_back(trial.report->iterations_planned);
  }
  for (const char* key : {"executed_iter_min", "executed_iter_max", "configured_iters"})
    cell.set(key, nullptr);
  cell.set("iters_display", done.empty() ? "—" : "?/?");
  if (done.empty()) return;
  const auto [least, most] = std::ranges::minmax(done);
  cell.set("executed_iter_min", least).set("executed_iter_max", most);
  if (std::ranges::min(planned) != std::ranges::max(planned)) return;
  const std::string executed = done.size() < trials.size() ? "—"
                               : least == most             ? std::to_string(most)
                                                           : fmt::format("{}..{}", least, most);
  cell.set("configured_iters", planned[0]).set("iters_display", fmt::format("{}/{}", executed, planned[0]));
}

void add_counts(const Trials& trials, Value& cell) {
  Value statuses = Value::map();
  Value outcomes = Value::map();
  Value hints;
  for (const TrialView& trial : trials) {
    count(statuses, trial.exit_status());
    count(outcomes, trial.progress());
    const Outcome& outcome = *trial.outcome;
    if (!outcome.findings.empty() && outcome.status != TrialStatus::kPassed) {
      count(hints, headline(outcome.findings.front()));
    } else if (outcome.cause != Cause::kNone && outcome.cause != Cause::kUnknown) {
      count(hints, std::string(name_of(outcome.cause)));
    }
  }
  Value pairs = Value::list();
  for (const auto& [hint, times] : hints.entries()) pairs.push(Value::List{hint, times});
  cell.set("exit_status_counts", statuses).set("outcome_counts", outcomes).set("failure_hints", pairs);
}

Value metrics_summary(const Trials& trials) {
  std::map<std::string, std::vector<double>> series;
  for (const TrialView& trial : trials) {
    for (const auto& [name, value] : trial.metrics.entries()) {
      if (value.is_number()) series[name].push_back(value.number());
    }
  }
  Value summaries = Value::map();
  for (const auto& [name, values] : series) {
    const stats::Summary summary = stats::summarize(values);
    summaries.set(
        name,
        Value::map(
            {{"mean", summary.mean}, {"min", summary.min}, {"max", summary.max}, {"n", summary.count}}));
  }
  return summaries;
}

Value stop_note(const Recipe& recipe, const Trials& trials) {
  if (!recipe.stop_after) return {};
  const TrialStatus event = recipe.stop_after->status;
  return fmt::format(
      "{}: {} {} event(s) in {} trial(s)",
      std::ssize(trials) >= recipe.trials ? "cap reached" : "stopped early",
      std::ranges::count_if(trials, [&](const TrialView& trial) { return trial.outcome->status == event; }),
      verdict_names()[static_cast<std::size_t>(event)], trials.size());
}

std::optional<double> time_ratio(const Value& cell, const Value& baseline, const engine::CaseResult& result) {
  if (cell["step_time_source"] == "per_step" && baseline["step_time_source"] == "per_step" &&
      baseline["mean_step_time_ms"].number() > 0) {
    return cell["mean_step_time_ms"].number() / baseline["mean_step_time_ms"].number();
  }
  return result.time ? std::optional(result.time->ratio.value) : std::nullopt;
}

/// aorta's tags, except that "-" takes proof, and that two more say what aorta hides.
std::string confound_tag(const Value& cell, const Value& baseline, std::optional<double> ratio,
                         double threshold, engine::Verdict verdict) {
  if (!baseline["error"].is_null()) return "n/a";
  if (verdict == engine::Verdict::kWorse) return "worse";
  if (ratio > threshold) return fmt::format("speed (+{:.0f}%)", (*ratio - 1) * 100);
  if (cell["failure_rate"].number() >= baseline["failure_rate"].number()) return "no effect";
  if (verdict != engine::Verdict::kBetter) return "unproven";
  return ratio ? "-" : "n/a";
}

}  // namespace

Value cell_value(const Cell& cell, const Recipe& recipe, const Trials& trials,
                 const engine::CaseResult& result, const Value* baseline) {
  constexpr double kUnreliable = 0.1;
  const bool errored = !trials.empty() && std::ranges::all_of(trials, [](const TrialView& trial) {
    return trial.outcome->hosts.empty();
  });
  const Trials none;
  const Trials& ran = errored ? none : trials;
  const int errors = errored ? 0 : result.errors;
  const double error_rate = stats::Count{errors, static_cast<int>(ran.size())}.rate();
  Value mitigations = Value::list();
  for (const Mitigation& mitigation : cell.mitigations) mitigations.push(mitigation.name);

  Value value = Value::map({{"name", cell.name},
                            {"mitigations", mitigations},
                            {"environment", cell.environment_name},
                            {"extra_env", without_secrets(to_value(cell.extra_env))},
                            {"resolved_env_vars", without_secrets(to_value(cell_variables(cell)))},
                            {"trials", ran.size()},
                            {"passed_count", result.passed},
                            {"failed_count", result.failed}});
  add_step_times(ran, cell.steps, value);
  add_counts(ran, value);
  value.set("error", errored ? Value("RunError: " + trials.front().outcome->evidence) : Value());
  add_iterations(ran, value);
  value.set("workload_config", without_secrets(cell.config));
  value.set("top_failure_detector_id",
            recipe.is_probe ? commonest_detector(ran, &FiredDetectors::failures) : Value());
  value.set("top_warn_detector_id", commonest_detector(ran, &FiredDetectors::warnings));
  value.set("stop_after_note", stop_note(recipe, trials));
  value.set("error_count", errors);
  value.set("failure_rate", stats::Count{result.failed, result.passed + result.failed}.rate());
  value.set("error_rate", error_rate).set("unreliable", error_rate >= kUnreliable);

  const bool any_started = std::ranges::any_of(ran, &TrialView::started);
  const auto ratio = baseline != nullptr && any_started ? time_ratio(value, *baseline, result) : std::nullopt;
  value.set("confound", errored               ? "error"
                        : !any_started        ? "did_not_run"
                        : baseline == nullptr ? "(baseline)"
                                              : confound_tag(value, *baseline, ratio, recipe.threshold,
                                                             result.judgement.verdict));
  value.set("step_time_ratio", ratio).set("resolved_environment", environment_value(cell));
  value.set("metrics_summary", metrics_summary(ran));
  return value.set("verdict", name_of(result.judgement.verdict))
      .set("trials_needed", result.judgement.trials_needed);
}

}  // namespace paceline::aorta
