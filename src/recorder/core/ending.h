#pragma once

#include "recorder/layout.h"

namespace paceline::recorder {

/// Records how the process is ending. Safe in a signal handler, and in the child of a vfork.
void note_end(End kind, int code);

void watch_exit();

}  // namespace paceline::recorder
