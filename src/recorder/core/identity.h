#pragma once

#include "recorder/layout.h"

namespace paceline::recorder {

/// Sets `host` and `pid`, which name the file.
void name_process(Header& header);

/// Chooses the clock, and returns all that a header says at the start, but for its magic.
Header describe_process();

}  // namespace paceline::recorder
