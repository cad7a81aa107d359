#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/verdicts/advice.h"
#include "logs/log_reader.h"

// Where a run took place, from its nodes' records.
namespace paceline::report {

using engine::some_names;

/// By name: "kernel_release", "gpu_driver", "network_cards.mlx5_0.firmware", "$NCCL_ALGO".
using Facts = std::map<std::string, std::string>;

struct RunEnvironment {
  /// By host, as the first trial there saw it. Variables that name a job or its devices always differ, and
  /// are left out.
  std::map<std::string, Facts> hosts;
  /// The facts that some case sets itself. They say nothing about the nodes.
  std::set<std::string> set_by_cases;
};

/// Passes over records that are gone or damaged, so `hosts` may be empty.
RunEnvironment read_environment(const engine::RunState& state, const fs::path& run_folder);

/// One value of a fact, and the hosts that have it. The value is empty where the fact is absent.
struct Variant {
  std::string value;
  std::vector<std::string> hosts;
};

struct NodeDifference {
  std::string name;
  /// Two or more, the commonest first.
  std::vector<Variant> variants;
};
std::vector<NodeDifference> differences_between_nodes(const RunEnvironment& run);

struct EnvironmentChange {
  std::string name;
  /// Empty when absent. Where a run's nodes disagree, each value is followed by its hosts.
  std::string before;
  std::string after;
};
/// The hosts themselves come last, as "hosts". Empty when either run has no records.
std::vector<EnvironmentChange> changes_between_runs(const RunEnvironment& before,
                                                    const RunEnvironment& after);

/// What a trial's main step printed, as far as its folder still has it. Throws InputError.
std::vector<logs::LogFile> main_logs(const fs::path& trial_folder);

}  // namespace paceline::report
