#pragma once

#include <string>
#include <vector>

#include "base/field.h"
#include "workloads/catalogue.h"

// The rules that all three kinds of file share. A number or a boolean may be in quotes; a string must be.
namespace paceline::cloudai {

/// A Key declares one key of a table, in the way that a workload declares a parameter.
using Key = workloads::Parameter;

Key required(std::string name, Key::Type type = Key::Type::kString);

struct TableRules {
  bool allows_unknown_keys = false;
  /// A list may stand for any scalar.
  bool allows_sweeps = false;
};

/// The declared keys in their order, converted and with their defaults, and then the others.
Value read_table(const Field& table, const std::vector<Key>& keys, TableRules rules = {});

int read_count(const Field& field, int least, int most);
bool read_boolean(const Field& field);
/// For what goes into a #SBATCH line, a comment or a file's name.
std::string read_line(const Field& field);

std::vector<std::string> texts_of(const Value& list);
/// Splits at commas, and drops blanks and empty items.
std::vector<std::string> comma_list(const std::string& text);

}  // namespace paceline::cloudai
