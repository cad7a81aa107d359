#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doors/cloudai/workload.h"

// Expands a scenario's cases into runs: iterations and the points of sweeps, each with its hosts.
namespace paceline::cloudai {

/// A NodeState says how free a node is. Nodes are taken from a group in this order.
enum class NodeState { kIdle, kCompleting, kAllocated, kReserved, kUnusable };

/// NodeStates holds each host's state. It is empty when Slurm was not asked, and then all count as idle.
using NodeStates = std::map<std::string, NodeState>;

/// Reads the output of `sinfo -o '%P|%t|%u|%N'` and of `squeue -o '%P|%T|%N|%u'`.
NodeStates read_node_states(std::string_view sinfo, std::string_view squeue);

bool uses_groups(const Scenario& scenario);

/// Gives the hosts that each case's `nodes` stand for. Cases that may run at once get different nodes of a
/// group while it has enough. Throws InputError.
std::vector<std::vector<std::string>> choose_hosts(const System& system, const Scenario& scenario,
                                                   const NodeStates& states, bool one_at_a_time);

/// A SweptKey is a setting of a case that holds a list, and so is an axis of its sweep.
struct SweptKey {
  /// "micro_batch_size", "decode.tp", "extra_env_vars.NAME" or "NUM_NODES".
  std::string name;
  /// The keys that lead to it in the test's definition. The number of nodes has none.
  std::vector<std::string> path;
  Value::List values;
};

/// A CasePlan is one case of a scenario, with all of its runs.
struct CasePlan {
  const TestCase* of = nullptr;
  /// A case that is no sweep has no axes.
  std::vector<SweptKey> axes;
  /// The runs are its iterations, or the distinct points that its workload's constraints allow.
  std::vector<TestRun> runs;
  /// This maps each step that repeats an earlier point to that point's step.
  std::map<int, int> repeats;
  int rejected = 0;

  bool is_swept() const { return !axes.empty(); }
};

/// A ScenarioPlan is a scenario laid out as folders. It points into the system and the scenario.
struct ScenarioPlan {
  const System* system = nullptr;
  const Scenario* scenario = nullptr;
  fs::path root;
  bool single_sbatch = false;
  std::vector<CasePlan> cases;
  std::vector<std::string> warnings;
};

/// Throws InputError for what cannot run, or when it `has_run`, for what cannot be reported on. The runs'
/// folders are relative until `place_plan`.
ScenarioPlan make_plan(const System& system, const Scenario& scenario, const NodeStates& states,
                       bool single_sbatch, bool has_run = false);
void place_plan(ScenarioPlan& plan, const fs::path& root);

/// Gives one point of a case's sweep, for checks that need no system. A plain case has none.
std::optional<TestRun> first_point(const TestCase& each);

/// Replaces each sweep's points with the steps that the folder holds, as their test-run.toml describes them.
void take_stored_points(ScenarioPlan& plan);

/// Gives the runs of the hook's cases inside `parent`'s job, with their folders below `folder`.
std::vector<TestRun> hook_runs(const std::vector<TestCase>& hook, const TestRun& parent,
                               const fs::path& folder);

}  // namespace paceline::cloudai
