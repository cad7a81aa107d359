#pragma once

#include "engine/result.h"

namespace paceline::engine {

/// Puts the verdicts into words: fills in the result's `answer`, `next` and `commands`.
void advise(const Experiment& experiment, const fs::path& folder, Result& result);

/// "1.31x (1.22 to 1.4)"
std::string describe_ratio(const stats::Estimate& ratio);

}  // namespace paceline::engine
