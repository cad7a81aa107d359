#pragma once

#include "recorder/core/lane.h"

namespace paceline::recorder {

/// For the keeper, at each heartbeat: notes whether a thread that queues work for a GPU, and has made no call
/// since the last look, is busy as one is that waits for its GPU.
void look_at_posture(Lane& lane);

}  // namespace paceline::recorder
