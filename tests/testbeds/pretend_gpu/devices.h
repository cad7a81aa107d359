#pragma once

#include <cstddef>
#include <cstdio>

// The pretend machine, as the runtime, NVML and topology.xml all describe it.
namespace pretend {

inline constexpr int kDevices = 4;
inline constexpr int kMajor = 9;
inline constexpr int kMinor = 0;
inline constexpr std::size_t kMemoryBytes = std::size_t{16} << 30;
inline constexpr const char* kDeviceName = "Pretend GPU";

/// The domain is one that no real machine uses, so that NCCL finds nothing of these devices in /sys.
inline void write_bus_id(char* text, std::size_t size, int device) {
  std::snprintf(text, size, "00fe:%02x:00.0", device + 1);
}

inline thread_local int current_device = 0;

}  // namespace pretend
