#pragma once

#include "engine/detect.h"
#include "experiment/outcome.h"

namespace paceline::engine {

/// Adds what a traced trial's recording shows to `outcome`. Only a trial that went wrong is diagnosed; of
/// any other it just says whether nothing was recorded.
void diagnose_trial(const Observations& seen, bool went_wrong, Outcome& outcome);

}  // namespace paceline::engine
