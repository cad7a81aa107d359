#pragma once

namespace paceline::recorder {

/// A detached thread that takes none of the program's signals. False when it could not be started.
bool start_thread(void* (*run)(void*));

/// Starts the thread that writes the heartbeat and does what needs system calls, so that the
/// program's threads need not.
void start_keeper();

}  // namespace paceline::recorder
