#include <cstdint>

#include "base/errors.h"
#include "telemetry/gpu_library.h"
#include "telemetry/libraries.h"

namespace paceline::trace::telemetry {
namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 2;
constexpr int kNoPermission = 4;
constexpr int kNotYetImplemented = 9;

constexpr std::uint32_t kEdgeSensor = 0;
constexpr std::uint32_t kJunctionSensor = 1;
constexpr int kCurrentTemperature = 0;
constexpr std::uint32_t kFirstPowerSensor = 0;
constexpr int kVideoMemory = 0;

class RocmSmi : public GpuLibrary {
 public:
  explicit RocmSmi(SharedLibrary library) : library_(std::move(library)) {
    check(library_.require<int(std::uint64_t)>("rsmi_init")(0));
    check(library_.require<int(std::uint32_t*)>("rsmi_num_monitor_devices")(&count_));
  }

  int device_count() const override { return static_cast<int>(count_); }

  Reading read(int device, GpuMetric metric) override {
    const auto index = static_cast<std::uint32_t>(device);
    switch (metric) {
      case GpuMetric::kBusy:
        return query<std::uint32_t>("rsmi_dev_busy_percent_get", 1, index);
      case GpuMetric::kPower:
        // The MI300 reports only its current power, and earlier devices only their average.
        return query<std::uint64_t>("rsmi_dev_current_socket_power_get", 1e6, index).or_else([&] {
          return query<std::uint64_t>("rsmi_dev_power_ave_get", 1e6, index, kFirstPowerSensor);
        });
      case GpuMetric::kTemperature:
        return temperature(index, kJunctionSensor).or_else([&] { return temperature(index, kEdgeSensor); });
      case GpuMetric::kMemory:
        return query<std::uint64_t>("rsmi_dev_memory_usage_get", 1, index, kVideoMemory);
    }
    return Reading::unsupported();
  }

 private:
  template <typename Number, typename... Arguments>
  Reading query(const char* name, double steps_per_unit, Arguments... arguments) const {
    auto* function = library_.find<int(Arguments..., Number*)>(name);
    Number number = 0;
    const int status = function != nullptr ? function(arguments..., &number) : kNotSupported;
    if (status == kSuccess) return Reading::of(static_cast<double>(number) / steps_per_unit);
    const bool unsupported =
        status == kNotSupported || status == kNoPermission || status == kNotYetImplemented;
    return unsupported ? Reading::unsupported() : Reading::failed(describe(status));
  }

  Reading temperature(std::uint32_t index, std::uint32_t sensor) const {
    return query<std::int64_t>("rsmi_dev_temp_metric_get", 1e3, index, sensor, kCurrentTemperature);
  }

  std::string describe(int status) const {
    const char* words = nullptr;
    if (auto* status_string = library_.find<int(int, const char**)>("rsmi_status_string")) {
      status_string(status, &words);
    }
    return describe_status(status, words);
  }

  void check(int status) const {
    if (status != kSuccess) throw RunError(describe(status));
  }

  SharedLibrary library_;
  std::uint32_t count_ = 0;
};

}  // namespace

std::unique_ptr<GpuLibrary> start_rocm_smi() {
  auto library = load_if_installed(rocm_smi_names());
  return library ? std::make_unique<RocmSmi>(std::move(*library)) : nullptr;
}

}  // namespace paceline::trace::telemetry
