#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/value.h"
#include "trace/table.h"

namespace paceline::trace {

/// The categories of the spans on stream tracks that count as a GPU's work.
inline constexpr std::string_view kComputeCategory = "compute";
inline constexpr std::string_view kCommunicationCategory = "communication";
inline constexpr std::string_view kCopyCategory = "copy";
/// A span for each stretch in which the profiler was on.
inline constexpr std::string_view kRecordingCategory = "recording";

/// GpuShares says how one GPU spent the time from its first work to its last. The five parts add up to the
/// total.
struct GpuShares {
  int rank = 0;
  int device = 0;
  /// Computing with no communication under way.
  Nanoseconds compute = 0;
  /// Computing and communicating at once.
  Nanoseconds overlap = 0;
  /// Communicating, or waiting in a collective, with nothing to compute.
  Nanoseconds exposed_communication = 0;
  /// Only copying or filling memory.
  Nanoseconds copy = 0;
  Nanoseconds idle = 0;

  Nanoseconds total() const { return compute + overlap + exposed_communication + copy + idle; }
};

/// Empty when the source does not see compute kernels, since their time would pass for idle.
std::vector<GpuShares> gpu_shares(const EventTable& table);

/// A table for the terminal, or nothing when there are no shares. Of many GPUs it shows the extremes.
std::string gpu_shares_text(const std::vector<GpuShares>& shares);
/// A list with an item for each GPU, whose shares are fractions.
Value to_value(const std::vector<GpuShares>& shares);

}  // namespace paceline::trace
