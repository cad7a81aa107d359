#pragma once

#include <cstddef>

#include "recorder/layout.h"

// This header starts a process's recording, says which process it is, and records how it ends.
namespace paceline::recorder {

/// Settings is what the PACELINE_TRACE variables asked for.
struct Settings {
  bool full;
  std::size_t ring_bytes;
  int sample_hz;
};

/// Starts recording if it has not begun. False when this process records nothing.
///
/// Launchers and shells load the library too, so nothing is created before the first traced call. A forked
/// child starts afresh.
bool ensure_recording();

/// These two are valid once recording has begun.
const Settings& settings();
const char* trace_folder();

/// Records how the process is ending. Safe in a signal handler, and in the child of a vfork.
void note_end(End kind, int code);

/// Sets `host` and `pid`, which name the file.
void name_process(Header& header);

/// Chooses the clock, and returns all that a header says at the start, but for its magic.
Header describe_process();

/// Announced is a process's place in its job, by a launcher's variables.
struct Announced {
  std::int32_t rank = -1;
  std::int32_t size = 0;
};
/// Ignores RANK, which every rank inherits when mpirun is itself the one rank of an outer launcher.
Announced announced_by_mpirun();

}  // namespace paceline::recorder
