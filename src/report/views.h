#pragma once

#include <string>

#include "engine/result.h"

namespace paceline::report {

/// What a run prints at its end.
std::string terminal_view(const engine::Result& result, const fs::path& folder);
std::string markdown_view(const engine::Result& result);

}  // namespace paceline::report
