#pragma once

#include <array>
#include <string_view>

// A telemetry file is JSON lines, one file for each sampler. It only grows, by whole rounds of samples, so a
// sampler that is killed leaves at worst one cut line. Times are nanoseconds since 1970 on the host's clock.
//
//   {"paceline":"telemetry","format":1,"host":"node1"}
//   {"time_ns":...,"library":"NVML","gpu":0,"busy_percent":97,"power_watts":412.5,...}
//   {"time_ns":...,"host":"node1","pid":4242,"rank":3,"cpu_percent":101,"memory_bytes":1048576}
//   {"warning":"..."}
//
// A metric that could not be read is left out. A process's host, pid and rank are those in the header of its
// trace file, and so as its container sees them.
namespace paceline::trace::telemetry {

inline constexpr int kFormat = 1;
inline constexpr std::string_view kFileStart = R"({"paceline":"telemetry",)";
inline constexpr std::string_view kFileExtension = ".telemetry";

/// Metric is one measured quantity: its key in the file, and its counter's name and unit.
struct Metric {
  std::string_view key;
  std::string_view name;
  std::string_view unit;
};

/// GpuMetric names what is asked of each GPU.
enum class GpuMetric { kBusy, kPower, kTemperature, kMemory };

/// In the order of GpuMetric.
inline constexpr std::array<Metric, 4> kGpuMetrics{{{"busy_percent", "busy", "%"},
                                                    {"power_watts", "power", "W"},
                                                    {"temperature_celsius", "temperature", "C"},
                                                    {"memory_bytes", "memory", "bytes"}}};

/// 100 is one core.
inline constexpr Metric kRankCpu{"cpu_percent", "CPU", "%"};
inline constexpr Metric kRankMemory{"memory_bytes", "resident memory", "bytes"};

}  // namespace paceline::trace::telemetry
