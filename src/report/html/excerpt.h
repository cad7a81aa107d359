#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"
#include "base/value.h"

// A few lines of a log, for a `Proof`, with recognisable secrets masked. Null when they cannot be read.
namespace paceline::report::html {

/// `line` counts from 1, as the log reader does.
Value lines_around(const fs::path& file, std::int64_t line);
/// Reads only the end of the file.
Value last_lines(const fs::path& file);

/// The way from the page to `target`.
std::string link_path(const fs::path& page, const fs::path& target);

}  // namespace paceline::report::html
