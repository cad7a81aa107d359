#pragma once

#include "recorder/layout.h"

namespace paceline::recorder {

/// Sets `host` and `pid`, which name the file.
void name_process(Header& header);

/// Chooses the clock, and returns all that a header says at the start, but for its magic.
Header describe_process();

/// A process's place in its job, by a launcher's variables.
struct Announced {
  std::int32_t rank = -1;
  std::int32_t size = 0;
};
/// Ignores RANK, which every rank inherits when mpirun is itself the one rank of an outer launcher.
Announced announced_by_mpirun();

}  // namespace paceline::recorder
