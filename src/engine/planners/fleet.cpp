#include "engine/planners/planner.h"

namespace paceline::engine {

Round next_round(const RunState& /*state*/, const Fleet& /*design*/) { return {}; }

std::size_t most_fleet_trials(const Experiment& experiment, const Fleet& fleet) {
  return experiment.cases.size() * fleet.hosts.size() * static_cast<std::size_t>(fleet.max_rounds);
}

}  // namespace paceline::engine
