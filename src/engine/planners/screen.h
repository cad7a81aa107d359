#pragma once

#include "engine/run_state.h"

// With `screen: true`, a triage tries its cases in groups, and only a survivor meets the baseline.
namespace paceline::engine {

/// Returns the screen's next round, once the baseline has failed. It is empty when a cure is confirmed, or
/// every case has had its chance alone.
Round next_screening_round(const RunState& state, const Triage& design);

}  // namespace paceline::engine
