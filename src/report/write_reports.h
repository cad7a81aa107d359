#pragma once

#include "engine/result.h"

namespace paceline::report {

/// Rebuilds the files at the top of a run's folder.
void write_reports(const engine::History& history, const engine::Result& result, const fs::path& folder);

}  // namespace paceline::report
