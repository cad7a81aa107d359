#pragma once

#include <map>
#include <string>
#include <vector>

#include "doors/cloudai/nodes.h"
#include "doors/cloudai/test_run.h"

// Expands a scenario's cases into runs: iterations, and the points of sweeps.
namespace paceline::cloudai {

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

/// A Plan is a scenario laid out as folders. It points into the system and the scenario.
struct Plan {
  const System* system = nullptr;
  const Scenario* scenario = nullptr;
  fs::path root;
  bool single_sbatch = false;
  std::vector<CasePlan> cases;
  std::vector<std::string> warnings;
};

/// Throws InputError for what cannot run, or when it `has_run`, for what cannot be reported on. The runs'
/// folders are relative until `place_plan`.
Plan make_plan(const System& system, const Scenario& scenario, const NodeStates& states, bool single_sbatch,
               bool has_run = false);
void place_plan(Plan& plan, const fs::path& root);

/// Gives one point of a case's sweep, for checks that need no system. A plain case has none.
std::optional<TestRun> first_point(const TestCase& each);

/// Replaces each sweep's points with the steps that the folder holds, as their test-run.toml describes them.
void take_stored_points(Plan& plan);

/// Gives the runs of the hook's cases inside `parent`'s job, with their folders below `folder`.
std::vector<TestRun> hook_runs(const std::vector<TestCase>& hook, const TestRun& parent,
                               const fs::path& folder);

}  // namespace paceline::cloudai
