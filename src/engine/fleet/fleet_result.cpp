#include "engine/fleet/fleet_result.h"

#include "engine/result.h"

namespace paceline::engine {

void conclude_fleet(const RunState& /*state*/, const Fleet& /*design*/, const fs::path& /*folder*/,
                    Result& result) {
  result.design = FleetResult{};
}

void add_fleet_fields(const Result& /*result*/, Value& /*root*/) {}

}  // namespace paceline::engine
