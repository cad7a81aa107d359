#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/files/scenario.h"
#include "doors/cloudai/files/system.h"

namespace paceline::cloudai {

/// One folder of the results: an iteration of a case, a point of a sweep, or a hook of either.
struct TestRun {
  const System* system = nullptr;
  const TestCase* of = nullptr;
  /// The case's definition, with one value of each swept list.
  Value test;
  /// In a report, the definition that its folder holds, since the files may have changed. Otherwise null.
  Value as_run;
  /// The swept values, by the axes' names.
  Value action = Value::map();
  int nodes = 1;
  /// Empty when Slurm chooses them.
  std::vector<std::string> hosts;
  /// With --single-sbatch.
  bool shares_job = false;
  /// In seconds, with the hooks' limits.
  std::optional<int> time_limit;
  int iteration = 0;
  /// From 1 in a sweep, and otherwise 0.
  int step = 0;
  /// Absolute.
  fs::path out;

  const Workload& workload() const { return *of->test.workload; }
  const Value& arguments() const { return test["cmd_args"]; }
  const Value& argument(std::string_view key) const { return arguments()[key]; }
  /// The system's, and then the test's.
  Value variables() const;
};

}  // namespace paceline::cloudai
