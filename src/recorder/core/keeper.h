#pragma once

namespace paceline::recorder {

/// Starts the recorder's one thread. It writes the heartbeat and does what needs system calls, so that the
/// program's threads need not.
void start_keeper();

}  // namespace paceline::recorder
