#pragma once

#include <cstdint>

// What every stand-in has: a healthy device, one that has no power reading, and one that fails for a while.
namespace stand_in {

inline constexpr unsigned kDevices = 3;
inline constexpr unsigned kWithoutPower = 1;
inline constexpr unsigned kFailing = 2;
inline constexpr int kGoodReadings = 2;
inline constexpr int kFailedReadings = 3;

inline constexpr unsigned kBusyPercent = 87;
inline constexpr unsigned kWatts = 412;
inline constexpr unsigned kDegrees = 63;
inline constexpr std::uint64_t kUsedBytes = std::uint64_t{70} << 30;

/// Call it once for each reading of how busy a device is.
inline bool fails_now(std::uintptr_t device) {
  static int readings = 0;
  if (device != kFailing) return false;
  ++readings;
  return readings > kGoodReadings && readings <= kGoodReadings + kFailedReadings;
}

}  // namespace stand_in
