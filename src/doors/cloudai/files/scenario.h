#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/files/test.h"
#include "experiment/experiment.h"

// This header reads CloudAI's scenarios with their tests and hooks.
namespace paceline::cloudai {

/// These are CloudAI's names for each `Dependency::Kind`, in order.
inline const EnumNames<Dependency::Kind> kDependencyNames = {"start_post_init", "start_post_comp",
                                                             "end_post_comp"};

/// A TestCase is one [[Tests]] entry of a scenario.
struct TestCase {
  std::string id;
  std::string place;
  Test test;
  /// A count, or a list of them to sweep.
  Value num_nodes = 1;
  /// Host names, and "partition:group:N".
  std::vector<std::string> nodes;
  std::vector<std::string> exclude;
  int iterations = 1;
  /// The time limit is in seconds.
  std::optional<int> time_limit;
  std::string extra_srun_args;
  std::vector<Dependency> depends;

  bool has_dependency(Dependency::Kind kind) const;
};

/// A Scenario is a scenario file, with the tests that its cases name.
struct Scenario {
  std::string name;
  std::string file;
  std::vector<TestCase> cases;
  /// The indexes of the cases in the file's order, but with each after those that it waits for.
  std::vector<std::size_t> order;
  bool stops_on_failure = true;
  /// The hooks' names, and once `add_hooks` has found them, their cases.
  std::string pre_test;
  std::string post_test;
  std::vector<TestCase> before;
  std::vector<TestCase> after;
  Value reports = Value::map();
};

/// A FindTest reads the test file that a `test_name` names. Throws InputError.
using FindTest = std::function<Test(const Field& name)>;

Scenario read_scenario(const Field& root, const FindTest& find_test);

/// Lists FOLDER/*.toml, sorted by name.
std::vector<fs::path> toml_files_in(const fs::path& folder);

/// Finds tests among FOLDER/*.toml. Only those that are asked for are checked in full.
FindTest tests_in(const std::optional<fs::path>& folder);

void add_hooks(Scenario& scenario, const fs::path& hook_folder);

/// Gives HH:MM:SS, or D-HH:MM:SS from one day up.
std::string time_limit_text(int seconds);

}  // namespace paceline::cloudai
