#pragma once

namespace paceline::recorder {

/// Puts a handler in front of the program's for each signal that can end it. The program cannot tell:
/// `sigaction` and `signal` show it its own handlers, and default actions still happen.
void watch_signals();

/// True from `watch_signals` on. The child of a vfork shares this memory, but is another process.
bool is_recording_process();

}  // namespace paceline::recorder
