#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/field.h"
#include "workloads/catalogue.h"

// System, scenario and test files are all read by these rules. A number or a boolean may be in quotes; a
// string must be.
namespace paceline::cloudai {

/// A Key declares one key of a table, in the way that a workload declares a parameter.
using Key = workloads::Parameter;

/// Gives the keys that data/cloudai_keys.yaml declares for a table, such as "test".
const std::vector<Key>& keys_of(const std::string& table);
const Key& key_of(const std::string& table, const std::string& name);

/// TableRules say how lenient the reading of one table is.
struct TableRules {
  bool allows_unknown_keys = false;
  /// A list may stand for any scalar.
  bool allows_sweeps = false;
};

/// Gives the declared keys in their order, converted and with their defaults, and then the others.
Value read_table(const Field& table, const std::vector<Key>& keys, TableRules rules = {});

int read_count(const Field& field, int least, int most);
/// Refuses a line break, for text that goes into a #SBATCH line, a comment or a file's name.
std::string read_line(const Field& field);

/// Gives every value below a table, by `prefix` and its keys with dots between them.
std::map<std::string, Value> by_path(const std::string& prefix, const Value& table);

}  // namespace paceline::cloudai
