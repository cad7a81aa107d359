#include "recorder/core/clock.h"

#include "recorder/core/system.h"

namespace paceline::recorder {

void choose_clock() {
  char buffer[256];
  // The kernel takes a counter off this list when it catches it drifting.
  const std::string_view sound =
      read_small_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", buffer);
#if defined(__x86_64__)
  use_counter = sound.starts_with("tsc ") || sound.find(" tsc ") != std::string_view::npos;
#elif defined(__aarch64__)
  use_counter = sound.find("arch_sys_counter") != std::string_view::npos;
#else
  static_cast<void>(sound);
#endif
}

Anchor anchor_now() {
  // The tightest of a few tries, since the thread can be interrupted between two readings.
  Anchor best = {};
  std::uint64_t narrowest = ~std::uint64_t{0};
  for (int attempt = 0; attempt < 4; ++attempt) {
    const std::uint64_t before = ticks();
    const std::int64_t monotonic = clock_nanoseconds(CLOCK_MONOTONIC);
    const std::int64_t realtime = clock_nanoseconds(CLOCK_REALTIME);
    const std::uint64_t width = ticks() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + width / 2, monotonic, realtime};
  }
  return best;
}

}  // namespace paceline::recorder
