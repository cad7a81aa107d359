#pragma once

#include <string>
#include <vector>

#include "doors/aorta/trials.h"
#include "engine/result.h"

namespace paceline::aorta {

/// One cell of matrix.json. `baseline` is the baseline's, or null for the baseline itself.
Value cell_value(const Cell& cell, const Recipe& recipe, const std::vector<TrialView>& trials,
                 const engine::CaseResult& result, const Value* baseline);

/// matrix.md and perf.md, from the whole of matrix.json.
std::string matrix_markdown(const Value& matrix, bool is_probe);
std::string perf_markdown(const Value& matrix);

}  // namespace paceline::aorta
