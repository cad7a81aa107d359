#pragma once

#include "recorder/core/lane.h"

namespace paceline::recorder {

/// For the keeper, at each heartbeat: notes whether a thread that queues work for a GPU, and has made no call
/// since the last look, is busy as one is that waits for its GPU.
void look_at_posture(Lane& lane);

/// Work that a library's own threads do, while the program may wait for it or go on.
void begin_background_work(const Lane& issuer);
void end_background_work();
/// `change` is 1 as a thread begins to wait for such work, and -1 as it ends.
void count_waiter(int change);
/// For the keeper, at each heartbeat: notes what the program does beside such work.
void look_beside_background_work();

}  // namespace paceline::recorder
