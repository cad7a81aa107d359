#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/run_state.h"
#include "logs/log_reader.h"

// This header reads from a run's node records where it took place, and which logs it left.
namespace paceline::report {

/// By name: "kernel_release", "gpu_driver", "network_cards.mlx5_0.firmware", "$NCCL_ALGO".
using Facts = std::map<std::string, std::string>;

/// A RunEnvironment holds the facts about each host of a run.
struct RunEnvironment {
  /// By host, as the first trial there saw it. Variables that name a job or its devices always differ, and
  /// are left out.
  std::map<std::string, Facts> hosts;
  /// The facts that some case sets itself. They say nothing about the nodes.
  std::set<std::string> set_by_cases;
};

/// Passes over records that are gone or damaged, so `hosts` may be empty.
RunEnvironment read_environment(const engine::RunState& state, const fs::path& run_folder);

/// A Variant is one value of a fact, with the hosts that have it. The value is empty where the fact is
/// absent.
struct Variant {
  std::string value;
  std::vector<std::string> hosts;
};

/// The facts in which the nodes of one run differ, by name. Each has its commonest variant first.
std::map<std::string, std::vector<Variant>> differences_between_nodes(const RunEnvironment& run);

/// An EnvironmentChange is a fact or a setting that differs between two runs.
struct EnvironmentChange {
  std::string name;
  /// Empty when absent. Where a run's nodes disagree, each value is followed by its hosts.
  std::string before;
  std::string after;
  /// For a setting, the cases in which it differs in this way.
  std::vector<std::string> cases;
};
/// The hosts themselves come last, as "hosts". Empty when either run has no records.
std::vector<EnvironmentChange> changes_between_runs(const RunEnvironment& before,
                                                    const RunEnvironment& after);

/// What a trial's main step printed, as far as its folder still has it. Throws InputError.
std::vector<logs::LogFile> main_logs(const fs::path& trial_folder);

}  // namespace paceline::report
