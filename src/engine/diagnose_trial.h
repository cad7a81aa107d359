#pragma once

#include "engine/detect.h"
#include "experiment/outcome.h"

namespace paceline::engine {

/// Adds what a traced trial's recording shows to `outcome`. The only finding that a trial which passed can
/// get is a straggler.
void diagnose_trial(const Observations& seen, bool went_wrong, Outcome& outcome);

}  // namespace paceline::engine
