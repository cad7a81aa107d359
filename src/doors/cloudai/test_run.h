#pragma once

#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/files/scenario.h"
#include "doors/cloudai/files/system.h"

namespace paceline::cloudai {

/// A TestRun is one folder of the results: an iteration of a case, a point of a sweep, or a hook of either.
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
  /// The list of hosts is empty when Slurm chooses them.
  std::vector<std::string> hosts;
  /// The run shares one job with the others, as --single-sbatch asks.
  bool shares_job = false;
  /// The limit is in seconds, and includes the hooks' limits.
  std::optional<int> time_limit;
  int iteration = 0;
  /// The point's number in a sweep, from 1; otherwise 0.
  int step = 0;
  /// The run's folder, as an absolute path.
  fs::path out;

  const Workload& workload() const { return *of->test.workload; }
  const Value& arguments() const { return test["cmd_args"]; }
  const Value& argument(std::string_view key) const { return arguments()[key]; }
  /// Gives the system's variables, and then the test's.
  Value variables() const;
};

}  // namespace paceline::cloudai
