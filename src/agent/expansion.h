#pragma once

#include <string>
#include <vector>

#include "base/process.h"
#include "job/text.h"

namespace paceline::launch {

/// The final text, on the node, for a process that has `variables`. Throws RunError.
std::string resolve(const Text& text, const Environment& variables, const Environment& secrets,
                    const fs::path& directory);

/// `text` as a kExpand text that stands for itself.
std::string escape_for_expansion(std::string_view text);

}  // namespace paceline::launch
