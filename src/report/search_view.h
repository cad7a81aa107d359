#pragma once

#include "base/table.h"
#include "engine/result.h"

namespace paceline::report {

/// Of the points that were tried: the best first, and last those that have no score.
std::vector<std::size_t> ranked_points(const engine::Result& result);
/// "best", "tie", "slower", "failed: out-of-memory"
std::string standing(const engine::Result& result, std::size_t index);

/// The best `most` points of a search, and after them those that have no score.
Table point_table(const engine::Result& result, std::size_t most);
Table effect_table(const engine::Result& result);

}  // namespace paceline::report
