#include "telemetry/gpu_sampler.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/text.h"

namespace paceline::trace::telemetry {

GpuSampler::GpuSampler(std::string library_name, std::unique_ptr<GpuLibrary> library)
    : library_name_(std::move(library_name)),
      library_(std::move(library)),
      devices_(static_cast<std::size_t>(library_->device_count())) {}

void GpuSampler::sample(Round& round) {
  std::array<std::vector<int>, kGpuMetrics.size()> lacking;
  for (int device = 0; device < library_->device_count(); ++device) {
    const Metrics unsupported = sample_device(device, round);
    for (std::size_t metric = 0; metric < lacking.size(); ++metric) {
      if (unsupported[metric]) lacking[metric].push_back(device);
    }
  }
  for (std::size_t metric = 0; metric < lacking.size(); ++metric) {
    if (lacking[metric].empty()) continue;
    round.warn(fmt::format("{} does not report the metric \"{}\" for GPU {}, so it is left out",
                           library_name_, kGpuMetrics[metric].name, range_list(lacking[metric])));
  }
}

GpuSampler::Metrics GpuSampler::sample_device(int device, Round& round) {
  constexpr int kLongestRest = 15;
  Device& state = devices_[static_cast<std::size_t>(device)];
  Metrics unsupported;
  Value::Map fields{{"library", library_name_}, {"gpu", device}};
  const std::size_t naming_fields = fields.size();
  for (std::size_t metric = 0; metric < kGpuMetrics.size(); ++metric) {
    Gauge& gauge = state.gauges[metric];
    if (gauge.is_off || gauge.rounds_to_rest-- > 0) continue;
    const Reading reading = library_->read(device, static_cast<GpuMetric>(metric));
    if (reading.status == Reading::Status::kRead) {
      gauge = {.has_worked = true};
      fields.push_back({std::string(kGpuMetrics[metric].key), reading.value});
    } else if (reading.status == Reading::Status::kUnsupported && !gauge.has_worked) {
      gauge.is_off = true;
      unsupported.set(metric);
    } else {
      gauge.rounds_to_rest = gauge.failures_in_a_row;
      gauge.failures_in_a_row = std::min(gauge.failures_in_a_row + 1, kLongestRest);
      if (reading.status == Reading::Status::kUnsupported || std::exchange(state.has_failed, true)) continue;
      round.warn(
          fmt::format("GPU {} failed when {} was asked for the metric \"{}\" ({}), so its samples have gaps",
                      device, library_name_, kGpuMetrics[metric].name, reading.error));
    }
  }
  if (fields.size() > naming_fields) round.add_sample(std::move(fields));
  return unsupported;
}

std::vector<GpuSampler> start_gpu_samplers(Round& round) {
  std::vector<GpuSampler> samplers;
  const auto try_library = [&](const std::string& name, std::unique_ptr<GpuLibrary> (*start)()) {
    try {
      auto library = start();
      if (!library || library->device_count() == 0) return false;
      samplers.emplace_back(name, std::move(library));
      return true;
    } catch (const RunError& error) {
      round.warn(fmt::format("{} is installed but did not start ({}), so it gives no GPU telemetry", name,
                             error.what()));
      return false;
    }
  };
  try_library("NVML", start_nvml);
  // AMD's two libraries see the same devices.
  if (!try_library("AMD-SMI", start_amd_smi)) try_library("ROCm-SMI", start_rocm_smi);
  return samplers;
}

}  // namespace paceline::trace::telemetry
