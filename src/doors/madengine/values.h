#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/field.h"
#include "base/files.h"

// These functions read values as madengine's files spell them.
namespace paceline::madengine {

/// A Warn takes each warning as it arises.
using Warn = std::function<void(const std::string& warning)>;
inline void ignore_warning(const std::string& /*warning*/) {}

/// Gives one of the YAML files of data/madengine, such as "keys.yaml".
const Value& built_in(std::string_view file);

/// Dictionaries, lists, tuples, strings, numbers, True, False and None, and JSON's three words too.
/// Throws InputError, starting with `place`.
Value parse_python_literal(std::string_view text, const std::string& place);

/// A JSON file, whatever its name. As in Python, the last of a repeated key counts.
Value read_json_file(const fs::path& path);

/// The items of a list, or of one text with commas.
std::vector<std::string> listed(const Value& value);

/// Reads a whole number, or the text of one.
std::optional<int> whole_number(const Value& value);

/// Whether a switch is on. `usual` is for a null.
bool is_on(const Value& value, bool usual);

/// Gives the first value that is neither null nor empty text, or else null.
Value first_of(const std::vector<Value>& values);

/// Whether a variable's value must not be written down.
bool is_secret(const std::string& name);
/// This form knows that a number under a name such as N_TOKEN is a count, and no secret.
bool is_secret(const std::string& name, const std::string& value);
/// Whether a manifest must leave a variable out. A short value is a switch, unless its name has MAD_SECRETS.
bool must_not_be_stored(const std::string& name, const std::string& value);

}  // namespace paceline::madengine
