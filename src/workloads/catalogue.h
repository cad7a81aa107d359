#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/field.h"
#include "experiment/experiment.h"

// The catalogue holds the workloads that an experiment can name: data/workloads/, and the user's own files.
namespace paceline::workloads {

/// A Parameter declares one setting of a workload, or one key of another tool's file.
struct Parameter {
  enum class Type { kString, kInteger, kNumber, kBoolean, kScalar, kStrings, kTable, kTables, kAny };

  std::string name;
  Type type = Type::kString;
  /// The default, or null for none.
  Value fallback;
  bool required = false;
  std::vector<std::string> choices;
  std::string about;
  /// The least and the greatest value of an integer.
  std::optional<std::pair<int, int>> range;
  /// The text, or each text of a list, must have no line break.
  bool is_one_line = false;
  /// The keys of a table, or of each table of a list. With none, any keys are accepted.
  std::vector<Parameter> keys;
};

const std::string& name_of(Parameter::Type type);

/// Reads a map in which each name has its default, or a map of `type`, `default` and the other fields above.
/// Without a `type`, the default's own is taken.
std::vector<Parameter> read_parameters(const Field& map);

/// An Entry is one workload of the catalogue.
struct Entry {
  std::string description;
  /// "paceline", or the path of the user's file.
  std::string source;
  std::vector<Parameter> parameters;
  /// The job's keys, as an experiment spells them. They are empty for race, which is a built-in program.
  Value keys = Value::map();
};

/// Gives the built-in entries and those of $PACELINE_WORKLOADS, by name. Throws InputError for a bad file.
const std::map<std::string, Entry>& catalogue();
std::vector<std::string> catalogue_names();

/// Reads a user's experiment, in which `workload` with no `command` stands for that entry's keys. The
/// result holds those keys, so it needs no catalogue later. A name in the registry hides the catalogue's.
Experiment read_experiment(const Field& given, const Registry& registry,
                           const std::vector<Text>& command = {});

}  // namespace paceline::workloads
