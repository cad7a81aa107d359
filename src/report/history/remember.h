#pragma once

#include "engine/journal.h"
#include "engine/result.h"

namespace paceline::report {

/// Adds the run to the user's history. When that fails, or takes more than a few seconds, it only warns.
void remember_run(const engine::Journal& journal, const engine::Result& result);

}  // namespace paceline::report
