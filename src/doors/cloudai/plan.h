#pragma once

#include <map>
#include <string>
#include <vector>

#include "doors/cloudai/nodes.h"
#include "doors/cloudai/test_run.h"

namespace paceline::cloudai {

/// A list in a case's settings.
struct SweptKey {
  /// "micro_batch_size", "decode.tp", "extra_env_vars.NAME" or "NUM_NODES".
  std::string name;
  /// Where it is in the test's definition; empty for the number of nodes.
  std::vector<std::string> path;
  Value::List values;
};

struct CasePlan {
  const TestCase* of = nullptr;
  /// Empty for a plain case.
  std::vector<SweptKey> axes;
  /// Its iterations, or the distinct points that its workload's constraints allow.
  std::vector<TestRun> runs;
  /// For a step that repeats an earlier point: that point's step.
  std::map<int, int> repeats;
  int rejected = 0;

  bool is_swept() const { return !axes.empty(); }
};

/// A scenario laid out as folders. It points into the system and the scenario.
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

/// A point of the case's sweep, for checks that need no system. Nothing for a plain case.
std::optional<TestRun> first_point(const TestCase& each);

/// Replaces each sweep's points with the steps that the folder holds, as their test-run.toml describes them.
void take_stored_points(Plan& plan);

/// The runs of the hook's cases inside `parent`'s job, with their folders below `folder`.
std::vector<TestRun> hook_runs(const std::vector<TestCase>& hook, const TestRun& parent,
                               const fs::path& folder);

}  // namespace paceline::cloudai
