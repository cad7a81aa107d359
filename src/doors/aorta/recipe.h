#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "experiment/experiment.h"
#include "report/bundle/redactor.h"

// These types and functions read aorta's recipes, name things as aorta does, and make an experiment of a
// recipe.
namespace paceline::aorta {

/// A Cell is one row of aorta's matrix: mitigations in an environment. It becomes a case.
struct Cell {
  std::string name;
  std::string place;
  std::vector<Mitigation> mitigations;
  std::string environment_name;
  Registry::Place environment;
  bool is_inline = false;
  /// The recipe's variables, then the cell's own.
  Variables extra_env;
  int trials = 1;
  int steps = 1;
  /// The recipe's `workload_config` and the cell's, merged.
  Value config = Value::map();
  /// The options of each collector.
  Value collectors = Value::map();
};

/// A Recipe holds either of aorta's two schemas. A probe's axes are multiplied out into cells.
struct Recipe {
  std::string file;
  /// The document as it was read, with the command line's overrides.
  Value document;
  bool is_probe = false;
  std::optional<std::string> ticket;
  std::string workload;
  /// The trials of each cell, or with `stop_after` the most that it may have.
  int trials = 1;
  int steps = 1;
  std::vector<Cell> cells;
  std::size_t baseline = 0;
  std::optional<std::string> configured_baseline;
  double threshold = Experiment{}.confound_threshold;
  std::optional<StopAfter> stop_after;
  bool save_logs = false;

  std::optional<double> timeout;
  bool writes_env_file = false;
  DetectorSettings detectors;
  std::array<Retention, 3> retain = Experiment{}.retain;

  std::vector<std::string> warnings;
};

/// Gives one entry of data/aorta.yaml.
Field vocabulary(std::string_view entry);

/// Tells a recipe from an experiment.yaml.
bool is_recipe(const Value& document);

/// Throws InputError.
Recipe read_recipe(Value document, const std::string& file, const Registry& registry);

/// These are aorta's words for each `TrialStatus`, in order.
inline const EnumNames<TrialStatus> kVerdictNames = {"pass", "fail", "error"};

/// The rules under a recipe's `redaction` key; none when it has no such key.
report::RedactionRules read_redaction(const Field& root);

/// Makes a case for each cell, in the same order. `command` is a probe's. Adds to the recipe's warnings.
Experiment to_experiment(Recipe& recipe, const Registry& registry, const std::vector<std::string>& command);

/// All that a cell sets, in aorta's order of precedence.
Variables cell_variables(const Cell& cell);

/// Makes a folder's name, in which other characters than letters, digits and `_.-` become underscores.
std::string slug(std::string_view name);
/// Makes one half of a probe cell's name.
std::string cell_name_part(std::string_view name);

std::string inline_environment_name(std::string_view identity);
std::string sha256_hex(std::string_view bytes);

}  // namespace paceline::aorta
