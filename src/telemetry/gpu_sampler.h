#pragma once

#include <array>
#include <bitset>
#include <memory>
#include <string>
#include <vector>

#include "telemetry/gpu_library.h"
#include "telemetry/round.h"

namespace paceline::trace::telemetry {

/// Samples the devices of one library. A metric that a device does not support is turned off for that
/// device. One that fails leaves a gap and is tried again, less often the longer it fails. Each gives one
/// warning.
class GpuSampler {
 public:
  GpuSampler(std::string library_name, std::unique_ptr<GpuLibrary> library);

  void sample(Round& round);

 private:
  using Metrics = std::bitset<kGpuMetrics.size()>;

  struct Gauge {
    bool is_off = false;
    bool has_worked = false;
    /// A failure can be slow, so each one in a row lengthens the rest before the next try.
    int failures_in_a_row = 0;
    int rounds_to_rest = 0;
  };
  struct Device {
    std::array<Gauge, kGpuMetrics.size()> gauges;
    bool has_failed = false;
  };

  /// Returns the metrics that have just proved unsupported.
  Metrics sample_device(int device, Round& round);

  std::string library_name_;
  std::unique_ptr<GpuLibrary> library_;
  std::vector<Device> devices_;
};

/// One for each vendor whose library starts and finds a device. A library that is absent is no news.
std::vector<GpuSampler> start_gpu_samplers(Round& round);

}  // namespace paceline::trace::telemetry
