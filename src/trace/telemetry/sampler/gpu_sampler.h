#pragma once

#include <bitset>
#include <memory>
#include <string>
#include <vector>

#include "trace/telemetry/sampler/gpu_library.h"
#include "trace/telemetry/sampler/round.h"

namespace paceline::trace::telemetry {

/// Samples the devices of one library. A metric that a device does not support is turned off for that
/// device, and a device that fails is turned off whole, each with one warning.
class GpuSampler {
 public:
  GpuSampler(std::string library_name, std::unique_ptr<GpuLibrary> library);

  void sample(Round& round);

 private:
  using Metrics = std::bitset<kGpuMetrics.size()>;

  /// Returns the metrics that have just proved unsupported.
  Metrics sample_device(int device, Round& round);

  std::string library_name_;
  std::unique_ptr<GpuLibrary> library_;
  /// By device.
  std::vector<Metrics> turned_off_;
};

/// One for each vendor whose library starts and finds a device. A library that is absent is no news.
std::vector<GpuSampler> start_gpu_samplers(Round& round);

}  // namespace paceline::trace::telemetry
