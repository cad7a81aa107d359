#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "base/value.h"

// This header converts between TOML text and a Value.
namespace paceline {

inline constexpr std::size_t kMaxTomlBytes = kMebibyte;

/// TOML 1.0. Keys keep the file's order, and a date is its text. Throws InputError, naming `file` and the
/// line.
Value parse_toml(std::string_view text, const std::string& file);

/// A user's file, in any line ending and Unicode encoding.
Value read_toml(const fs::path& path);

/// Text that `parse_toml` reads back as the same map, less its nulls, and with tables after the other keys.
std::string to_toml(const Value& map);

}  // namespace paceline
