#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "base/value.h"

// This header converts between JSON text and a Value.
namespace paceline {

/// Throws InputError, naming `file` and the line.
Value parse_json(std::string_view text, const std::string& file,
                 RepeatedKeys repeated = RepeatedKeys::kRefuse);

/// On one line. NaN and infinity become null, and bytes that are not UTF-8 become U+FFFD.
std::string to_json(const Value& value);
/// Indented, with a final line end.
std::string to_pretty_json(const Value& value);
/// Writes that text atomically, and makes the folders that lead to the file.
void write_json(const fs::path& path, const Value& document);

}  // namespace paceline
