#include "engine/bisect/bisect_result.h"

#include "engine/result.h"

namespace paceline::engine {

void conclude_bisect(const RunState& /*state*/, const Bisect& /*design*/, const fs::path& /*folder*/,
                     Result& result) {
  result.design = BisectResult{};
}

void add_bisect_fields(const Result& /*result*/, Value& /*root*/) {}

}  // namespace paceline::engine
