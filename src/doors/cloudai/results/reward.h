#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/workload.h"

namespace paceline::cloudai {

/// What a sweep looks for.
struct Objective {
  /// Those of agent_metrics; none for a workload that measures nothing.
  std::vector<WorkloadMetric> metrics;
  std::string function;
  /// Stands for a value that is missing.
  double failure = -1;

  /// Higher is better, whichever way the first metric points. Nothing when a value that it needs is missing.
  std::optional<double> reward(const std::vector<std::optional<double>>& observed) const;
  /// Whether the reward depends on the first metric alone.
  bool is_simple() const { return !function.starts_with("ai_dynamo"); }
  /// The same aim, for the engine. Its metric is one that `engine_metric` names.
  Goal goal() const;
};

/// Throws InputError for a metric that the workload lacks.
Objective objective_of(const TestRun& run);
/// The same checks, and that of the agent's budget. Returns warnings.
std::vector<std::string> check_objective(const TestRun& run);

/// How result.json names one of CloudAI's metrics, beside Paceline's own.
std::string engine_metric(std::string name);

}  // namespace paceline::cloudai
