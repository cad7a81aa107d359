#pragma once

#include "engine/result.h"

namespace paceline::report {

/// Rebuilds the files at the top of a run's folder. `directory` is where the run was started.
void write_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder,
                   const fs::path& directory = {});
/// All of them but report.html.
void write_text_reports(const engine::RunState& state, const engine::Result& result, const fs::path& folder);

}  // namespace paceline::report
