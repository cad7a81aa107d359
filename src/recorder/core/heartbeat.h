#pragma once

#include "recorder/core/lane.h"

// The heartbeat thread shows that the process lives, and samples what its other threads are doing.
namespace paceline::recorder {

/// A detached thread that takes none of the program's signals. False when it could not be started.
bool start_thread(void* (*run)(void*));

/// Starts the thread that writes the heartbeat and does what needs system calls, so that the
/// program's threads need not.
void start_heartbeat();

/// These bracket work that a library's own threads do, while the program may wait for it or go on.
void begin_background_work(const Lane& issuer);
void end_background_work();
/// `change` is 1 as a thread begins to wait for such work, and -1 as it ends.
void count_waiter(int change);

}  // namespace paceline::recorder
