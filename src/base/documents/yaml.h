#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "base/value.h"

// This header converts between YAML text and a Value, and reads users' YAML and JSON files.
namespace paceline {

inline constexpr std::size_t kMaxDocumentBytes = 8 * kMebibyte;
/// The limits on values and on expanded bytes hold after aliases are expanded.
inline constexpr std::size_t kMaxDocumentValues = 1'000'000;
inline constexpr std::size_t kMaxExpandedBytes = 64 * kMebibyte;

/// YAML 1.1, as PyYAML reads it, with anchors and merge keys. Throws InputError, naming `file` and the line.
Value parse_yaml(std::string_view text, const std::string& file,
                 RepeatedKeys repeated = RepeatedKeys::kRefuse);

/// A user's file, in any line ending and Unicode encoding: JSON when its name ends in .json, else YAML.
Value read_document(const fs::path& path, RepeatedKeys repeated = RepeatedKeys::kRefuse);

/// Does what `read_document` does, from the file's bytes.
Value parse_document(std::string_view bytes, const fs::path& path, RepeatedKeys repeated);

/// Text that `parse_yaml` reads back as the same value.
std::string to_yaml(const Value& value);

}  // namespace paceline
