#pragma once

#include <string>
#include <vector>

#include "doors/cloudai/workload.h"

// Turns a sweep's agent_metrics and agent_reward_function into the engine's goal and metrics.
namespace paceline::cloudai {

/// An Objective is what a sweep looks for: its agent_metrics and its agent_reward_function.
struct Objective {
  /// This is empty for a workload that measures nothing.
  std::vector<WorkloadMetric> metrics;
  std::string function;
  /// trajectory.csv shows this in place of a value that is missing.
  double failure = -1;

  /// Says whether the reward depends on the first metric alone.
  bool is_simple() const { return !function.starts_with("ai_dynamo"); }
  /// States the objective for the engine, with a metric that `with_rules` derives.
  Goal goal() const;
  /// Turns the engine's score, which is the goal's metric, into CloudAI's reward, of which more is better.
  double reward(double score) const;
};

/// Throws InputError for a metric that the workload lacks.
Objective objective_of(const TestRun& run);
/// Checks a sweep's objective and its agent's budget. Throws InputError, and returns warnings.
std::vector<std::string> check_objective(const TestRun& run);

/// Gives a job its workload's pass rule and metrics, and for a point of a sweep the metrics of its objective.
JobSpec with_rules(const TestRun& run, JobSpec job = {});

/// Gives the name in result.json of one of CloudAI's metrics, beside Paceline's own.
std::string engine_metric(std::string_view name);

}  // namespace paceline::cloudai
