#include <cstdint>

#include "base/errors.h"
#include "telemetry/gpu_library.h"

namespace paceline::trace::telemetry {
namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;
constexpr int kNoPermission = 4;
constexpr int kFunctionNotFound = 13;
constexpr int kCoreSensor = 0;

struct Utilization {
  std::uint32_t gpu;
  std::uint32_t memory;
};

struct Memory {
  std::uint64_t total;
  std::uint64_t free;
  std::uint64_t used;
};

class Nvml : public GpuLibrary {
 public:
  explicit Nvml(SharedLibrary library) : library_(std::move(library)) {
    check(library_.require<int()>("nvmlInit_v2")());
    check(library_.require<int(unsigned*)>("nvmlDeviceGetCount_v2")(&count_));
  }

  int device_count() const override { return static_cast<int>(count_); }

  Reading read(int device, GpuMetric metric) override {
    void* handle = nullptr;
    const int found = call("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(device), &handle);
    if (found != kSuccess) return Reading::failed(describe(found));
    switch (metric) {
      case GpuMetric::kBusy: {
        Utilization rates{};
        const int status = call("nvmlDeviceGetUtilizationRates", handle, &rates);
        return reading(status, rates.gpu);
      }
      case GpuMetric::kPower: {
        unsigned milliwatts = 0;
        const int status = call("nvmlDeviceGetPowerUsage", handle, &milliwatts);
        return reading(status, milliwatts / 1e3);
      }
      case GpuMetric::kTemperature: {
        unsigned degrees = 0;
        const int status = call("nvmlDeviceGetTemperature", handle, kCoreSensor, &degrees);
        return reading(status, degrees);
      }
      case GpuMetric::kMemory: {
        Memory memory{};
        const int status = call("nvmlDeviceGetMemoryInfo", handle, &memory);
        return reading(status, static_cast<double>(memory.used));
      }
    }
    return Reading::unsupported();
  }

 private:
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = library_.find<int(Arguments...)>(name);
    return function != nullptr ? function(arguments...) : kFunctionNotFound;
  }

  Reading reading(int status, double value) const {
    if (status == kSuccess) return Reading::of(value);
    const bool unsupported =
        status == kNotSupported || status == kNoPermission || status == kFunctionNotFound;
    return unsupported ? Reading::unsupported() : Reading::failed(describe(status));
  }

  std::string describe(int status) const {
    auto* error_string = library_.find<const char*(int)>("nvmlErrorString");
    return describe_status(status, error_string != nullptr ? error_string(status) : nullptr);
  }

  void check(int status) const {
    if (status != kSuccess) throw RunError(describe(status));
  }

  SharedLibrary library_;
  unsigned count_ = 0;
};

}  // namespace

std::unique_ptr<GpuLibrary> start_nvml() {
  auto library = load_if_installed({"libnvidia-ml.so.1"});
  return library ? std::make_unique<Nvml>(std::move(*library)) : nullptr;
}

}  // namespace paceline::trace::telemetry
