#pragma once

#include <cstdint>
#include <limits>

// This header has the unit of all times in a trace.
namespace paceline::trace {

/// A time is since 1970 on the recording host's clock, until `align_clocks` has run.
using Nanoseconds = std::int64_t;

/// Unknown, or the end of what is still open.
inline constexpr Nanoseconds kNoTime = std::numeric_limits<Nanoseconds>::min();
/// Readers leave out times beyond [0, kLatestTime], so that sums and differences of two cannot overflow.
inline constexpr Nanoseconds kLatestTime = Nanoseconds{1} << 62;

inline constexpr Nanoseconds kMicrosecond = 1'000;
inline constexpr Nanoseconds kMillisecond = 1'000'000;
inline constexpr Nanoseconds kSecond = 1'000'000'000;

constexpr double to_seconds(Nanoseconds time) { return static_cast<double>(time) / 1e9; }

}  // namespace paceline::trace
