#pragma once

#include "engine/journal.h"
#include "engine/observer.h"
#include "launch/backend.h"

namespace paceline::engine {

/// Runs what the journal leaves to do, first taking over the jobs of an earlier Paceline. Returns 0, or the
/// number of the signal that interrupted it; then the running jobs have been stopped and will run again.
int run_to_end(Journal& journal, launch::Backend& backend, Observer& observer);

}  // namespace paceline::engine
