#pragma once

#include <cstdint>
#include <ctime>

#include "recorder/layout.h"

// The recorder times calls in ticks, and anchors tie the ticks to the system's clocks.
namespace paceline::recorder {

/// Whether `ticks` reads the processor's counter, which costs a third of what the system's clock does.
inline bool use_counter = false;

inline std::int64_t clock_nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

[[gnu::always_inline]] inline std::uint64_t ticks() {
  if (use_counter) [[likely]] {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    std::uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
  }
  return clock_nanoseconds(CLOCK_MONOTONIC);
}

/// Uses the counter only where the kernel itself trusts it to be steady and equal on all cores.
void choose_clock();

Anchor anchor_now();

}  // namespace paceline::recorder
