#include "engine/planners/planner.h"

namespace paceline::engine {

Round next_round(const RunState& /*state*/, const Bisect& /*design*/) { return {}; }

}  // namespace paceline::engine
