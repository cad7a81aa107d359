#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

namespace paceline::testing {

/// "NAME:LINE" for the first line of a source file that holds the code, as a finding gives a place.
inline std::string first_place(const fs::path& file, std::string_view code) {
  const std::string source = read_file(file);
  const std::string before = source.substr(0, source.find(code));
  return file.filename().string() + ":" + std::to_string(split(before, '\n').size());
}

}  // namespace paceline::testing
