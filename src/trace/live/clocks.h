#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "recorder/layout.h"
#include "trace/nanoseconds.h"

namespace paceline::trace::native {

/// Turns a process's ticks into time since 1970.
class Clock {
 public:
  /// The rate comes from the monotonic clock, so that setting the date during a job bends nothing.
  Clock(const recorder::Anchor& first, const recorder::Anchor& last, bool counter_ticks);

  /// kNoTime for ticks that make no sense.
  Nanoseconds time(std::uint64_t ticks) const;
  Nanoseconds duration(std::uint64_t ticks) const;
  double nanoseconds_per_tick() const { return rate_; }

 private:
  recorder::Anchor first_;
  double rate_ = 1;
};

/// One for each header. Processes that read the same counter get the very same clock.
std::vector<Clock> make_clocks(std::span<const recorder::Header> headers);

/// NVIDIA's GPUs count nanoseconds, and AMD's count at a rate of their own. Nothing when too little has been
/// seen to tell.
std::optional<double> nanoseconds_per_device_tick(const recorder::CommunicatorEntry& entry,
                                                  const Clock& clock);

/// A kernel's span on the GPU's clock, and when the host heard of its end.
struct DeviceSpan {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  Nanoseconds heard = 0;
  /// The result, on the host's clock.
  Nanoseconds host_start = kNoTime;
  Nanoseconds host_end = kNoTime;
};

/// Keeps the GPU's own durations, and puts each span as late as it can be: the host never hears of an end
/// before it has happened, and the two clocks drift only slowly.
void place_on_host_clock(std::span<DeviceSpan*> spans, double nanoseconds_per_tick);

}  // namespace paceline::trace::native
