#include "doors/cloudai/results/reward.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/unicode.h"

namespace paceline::cloudai {
namespace {

constexpr std::array kServingValues = {"_first", "_between", "_rate"};

/// A workload with no metrics of its own can print any that Paceline reads.
WorkloadMetric printed_metric(const TestRun& run, const std::string& name, const std::string& function) {
  if (direction_of(name) != Direction::kUnknown) return {name, direction_of(name)};
  if (function == "inverse") {
    throw InputError(
        fmt::format("{}: agent_metrics: is more of \"{}\" better or worse? Say so with "
                    "agent_reward_function = \"identity\" or \"negative\"",
                    run.of->place, printable(name)));
  }
  return {name, function == "identity" ? Direction::kHigherIsBetter : Direction::kLowerIsBetter};
}

}  // namespace

double Objective::reward(double score) const {
  if (goal().direction == Direction::kHigherIsBetter) return score;
  return function != "inverse" ? -score : score == 0 ? 0 : 1 / score;
}

Goal Objective::goal() const {
  if (!is_simple()) return {engine_metric("reward"), Direction::kHigherIsBetter};
  return {engine_metric(metrics.at(0).name), metrics[0].direction};
}

Objective objective_of(const TestRun& run) {
  Objective objective{.function = run.test["agent_reward_function"].text()};
  const Value& failure = run.test["agent_config"]["rewards"]["metric_failure"];
  if (failure.is_number()) objective.failure = failure.number();
  const Workload& workload = run.workload();
  const std::vector<WorkloadMetric> known = metrics_of(run);
  for (const std::string& name : texts_of(run.test["agent_metrics"])) {
    const auto found =
        name == "default" ? known.begin() : std::ranges::find(known, name, &WorkloadMetric::name);
    if (found != known.end()) {
      objective.metrics.push_back(*found);
    } else if (!known.empty()) {
      const std::vector<std::string> names = mapped(known, &WorkloadMetric::name);
      throw InputError(fmt::format("{}: agent_metrics: {} has no metric \"{}\", only {}{}", run.of->place,
                                   workload.name, printable(name), join(names, ", "),
                                   did_you_mean(name, names)));
    } else if (name != "default") {
      objective.metrics.push_back(printed_metric(run, name, objective.function));
    }
  }
  if (!objective.is_simple() && objective.metrics.size() < kServingValues.size()) {
    throw InputError(
        run.of->place + ": " + objective.function +
        " needs three agent_metrics: the time to the first token, between tokens, and the throughput");
  }
  return objective;
}

std::vector<std::string> check_objective(const TestRun& run) {
  const Objective objective = objective_of(run);
  if (objective.metrics.empty()) {
    const std::string problem = run.of->place + ": " + run.workload().name + " has no default metric";
    if (run.test["agent"].text() != "grid_search")
      throw InputError(problem + "; name one that it prints in agent_metrics");
    return {problem + ", so no point of the sweep will be named best"};
  }
  // CloudAI's default of one step would call an arbitrary point the best.
  if (run.test["agent"].text() != "grid_search" && run.test["agent_steps"].integer() < 2) {
    throw InputError(run.of->place + ": the agent " + run.test["agent"].text() +
                     " needs agent_steps, the most jobs that it may run: 2 or more");
  }
  const bool wants_more = objective.metrics[0].direction == Direction::kHigherIsBetter;
  if (!objective.is_simple() || wants_more == (objective.function == "identity")) return {};
  return {fmt::format("{}: {} {} is better, so the reward is {} and not CloudAI's {}", run.of->place,
                      wants_more ? "higher" : "lower", objective.metrics[0].name,
                      wants_more ? "the value itself" : "its negative", objective.function)};
}

JobSpec with_rules(const TestRun& run, JobSpec job) {
  set_rules(run, job);
  if (run.step == 0) return job;
  job.pass.min_steps = kLastSteps;
  const Objective objective = objective_of(run);
  if (metrics_of(run).empty()) {
    for (const auto& [name, direction] : objective.metrics)
      job.metrics.push_back({.name = engine_metric(name), .of = name, .file = "stdout", .better = direction});
  }
  if (objective.is_simple()) return job;
  // A formula cannot spell every metric's name, so the three are derived again under plain ones.
  const std::vector<DerivedMetric> own = job.metrics;
  for (std::size_t i = 0; i < kServingValues.size(); ++i) {
    for (const DerivedMetric& metric : own) {
      if (metric.name == engine_metric(objective.metrics[i].name))
        job.metrics.emplace_back(metric).name = kServingValues.at(i);
    }
  }
  job.metrics.push_back({.name = objective.goal().metric,
                         .formula = key_of("serving_rewards", objective.function).fallback.text() +
                                    " if _first > 0 and _between > 0 and _rate > 0 else None",
                         .better = Direction::kHigherIsBetter});
  return job;
}

std::string engine_metric(std::string_view name) { return "cloudai_" + replaced(name, "-", "_"); }

}  // namespace paceline::cloudai
