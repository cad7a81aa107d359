#pragma once

#include <cstddef>

namespace paceline::recorder {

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

/// Valid once recording has begun.
const Settings& settings();
const char* trace_folder();

}  // namespace paceline::recorder
