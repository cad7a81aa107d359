#pragma once

#include <string>

#include "base/value.h"

// The files of data/cloudai/ are templates, which a run's values fill in. data/cloudai/README.md has the
// notation.
namespace paceline::cloudai {

/// Follows a path such as "decode.tp". Gives null when nothing is there.
const Value& value_at(const Value& values, std::string_view path);

/// Tests a condition: an expression over numbers, a map from names to regular expressions, or a list of such.
bool holds(const Value& condition, const Value& values);

/// Takes the branch of each `when`, and fills in the placeholders. What names a missing value is left out.
Value filled(const Value& pattern, const Value& values);

/// Does the same for the words of a command, with each value quoted for bash, and joins them.
std::string shell_text(const Value& words, const Value& values);

}  // namespace paceline::cloudai
