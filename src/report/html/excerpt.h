#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/value.h"

// A few lines of a log, for a `Proof`, with recognisable secrets masked. Null when they cannot be read.
namespace paceline::report::html {

/// `line` counts from 1, as the log reader does. Also null when that line does not show `evidence`, as when a
/// carriage return has overwritten it.
Value lines_around(const fs::path& file, std::int64_t line, std::string_view evidence);
/// Reads only the end of the file.
Value last_lines(const fs::path& file);

/// As far as they can be recognised in the text itself, or are among this process's variables.
std::string without_secrets(std::string text);

/// The way from the page to `target`.
std::string link_path(const fs::path& page, const fs::path& target);

}  // namespace paceline::report::html
