#pragma once

#include "base/table.h"
#include "engine/result.h"

namespace paceline::report {

/// The best `most` points of a search, and after them those that have no score.
Table point_table(const engine::Result& result, std::size_t most);
Table effect_table(const engine::Result& result);

}  // namespace paceline::report
