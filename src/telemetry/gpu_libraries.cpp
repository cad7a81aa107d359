#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/errors.h"
#include "base/shared_library.h"
#include "telemetry/libraries.h"
#include "telemetry/samplers.h"

namespace paceline::trace::telemetry {
namespace {

/// VendorLibrary is what the vendors' libraries have in common: functions that are found by name and return
/// a status, which is 0 for success.
class VendorLibrary {
 public:
  std::size_t device_count() const { return count_; }

 protected:
  /// The `unsupported` statuses mean that a device or a user cannot have a metric. The first of them also
  /// stands for a function that this release of the library lacks.
  VendorLibrary(SharedLibrary library, std::array<int, 3> unsupported)
      : library_(std::move(library)), unsupported_(unsupported) {}

  /// The library's words for a status, or null.
  virtual const char* words_for(int status) const = 0;

  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = library_.find<int(Arguments...)>(name);
    return function != nullptr ? function(arguments...) : unsupported_.front();
  }

  /// Calls a function whose last argument receives a number.
  template <typename Number, typename... Arguments>
  Reading query(const char* name, double steps_per_unit, Arguments... arguments) const {
    Number number = 0;
    const int status = call(name, arguments..., &number);
    return reading(status, static_cast<double>(number) / steps_per_unit);
  }

  Reading reading(int status, double value) const {
    if (status == 0) return Reading::of(value);
    return std::ranges::count(unsupported_, status) > 0 ? Reading::unsupported()
                                                        : Reading::failed(describe(status));
  }

  /// "status 15, GPU is lost"
  std::string describe(int status) const {
    const char* words = words_for(status);
    return "status " + std::to_string(status) + (words != nullptr ? std::string(", ") + words : "");
  }

  void check(int status) const {
    if (status != 0) throw RunError(describe(status));
  }

  SharedLibrary library_;
  std::uint32_t count_ = 0;

 private:
  std::array<int, 3> unsupported_;
};

/// Nvml is NVIDIA's management library.
class Nvml final : public VendorLibrary {
 public:
  explicit Nvml(SharedLibrary library)
      : VendorLibrary(std::move(library), {kFunctionNotFound, kNotSupported, kNoPermission}) {
    check(library_.require<int()>("nvmlInit_v2")());
    check(library_.require<int(unsigned*)>("nvmlDeviceGetCount_v2")(&count_));
  }

  Reading read(int device, GpuMetric metric) const {
    void* handle = nullptr;
    const int found = call("nvmlDeviceGetHandleByIndex_v2", static_cast<unsigned>(device), &handle);
    if (found != 0) return Reading::failed(describe(found));
    switch (metric) {
      case GpuMetric::kBusy: {
        Utilization rates{};
        const int status = call("nvmlDeviceGetUtilizationRates", handle, &rates);
        return reading(status, rates.gpu);
      }
      case GpuMetric::kPower:
        return query<unsigned>("nvmlDeviceGetPowerUsage", 1e3, handle);
      case GpuMetric::kTemperature:
        return query<unsigned>("nvmlDeviceGetTemperature", 1, handle, kCoreSensor);
      case GpuMetric::kMemory: {
        Memory memory{};
        const int status = call("nvmlDeviceGetMemoryInfo", handle, &memory);
        return reading(status, static_cast<double>(memory.used));
      }
    }
    return Reading::unsupported();
  }

 private:
  static constexpr int kNotSupported = 3;
  static constexpr int kNoPermission = 4;
  static constexpr int kFunctionNotFound = 13;
  static constexpr int kCoreSensor = 0;

  struct Utilization {
    std::uint32_t gpu;
    std::uint32_t memory;
  };
  struct Memory {
    std::uint64_t total;
    std::uint64_t free;
    std::uint64_t used;
  };

  const char* words_for(int status) const override {
    auto* error_string = library_.find<const char*(int)>("nvmlErrorString");
    return error_string != nullptr ? error_string(status) : nullptr;
  }
};

/// AMD's two libraries agree on these numbers.
constexpr int kAmdNotSupported = 2;
constexpr int kEdgeSensor = 0;
constexpr int kJunctionSensor = 1;
constexpr int kCurrentTemperature = 0;
constexpr int kVideoMemory = 0;

/// Words has room for any of AMD-SMI's structs, whose sizes change from version to version.
struct alignas(8) Words : std::array<std::uint32_t, 256> {};

/// A member that the device does not fill has all of its 16 or 32 bits set.
bool is_filled(std::uint32_t member) { return member < 0xFFFF; }

/// The words of amdsmi_power_info_t that may hold the power in watts, best first. The version begins with
/// the year up to 25, and with the major version from 26; the last of 25 gives both.
std::vector<std::size_t> power_words(const Words& version) {
  if (version[0] == 23 && version[1] < 4) return {0};
  const bool begins_with_64_bits = version[0] > 25 || (version[0] == 25 && version[1] >= 5);
  if (begins_with_64_bits) return {0, 2, 3};
  return {0, 1};
}

/// AmdSmi is AMD's present management library.
class AmdSmi final : public VendorLibrary {
 public:
  explicit AmdSmi(SharedLibrary library)
      : VendorLibrary(std::move(library), {kAmdNotSupported, kNotYetImplemented, kNoPermission}) {
    check(library_.require<int(std::uint64_t)>("amdsmi_init")(kInitAmdGpus));
    Words version{};
    check(call("amdsmi_get_lib_version", &version));
    power_words_ = power_words(version);
    for (void* socket : handles("amdsmi_get_socket_handles")) {
      for (void* device : handles("amdsmi_get_processor_handles", socket)) devices_.push_back(device);
    }
    count_ = static_cast<std::uint32_t>(devices_.size());
  }

  Reading read(int device, GpuMetric metric) const {
    void* handle = devices_[static_cast<std::size_t>(device)];
    switch (metric) {
      case GpuMetric::kBusy:
        return member("amdsmi_get_gpu_activity", handle, {0}, 0);
      case GpuMetric::kPower:
        return member("amdsmi_get_power_info", handle, power_words_, 1);
      case GpuMetric::kTemperature:
        return temperature(handle, kJunctionSensor).or_else([&] { return temperature(handle, kEdgeSensor); });
      case GpuMetric::kMemory:
        return query<std::uint64_t>("amdsmi_get_gpu_memory_usage", 1, handle, kVideoMemory);
    }
    return Reading::unsupported();
  }

 private:
  static constexpr int kNotYetImplemented = 3;
  static constexpr int kNoPermission = 10;
  static constexpr std::uint64_t kInitAmdGpus = 2;

  template <typename... Parent>
  std::vector<void*> handles(const char* name, Parent... parent) const {
    std::uint32_t count = 0;
    check(call(name, parent..., &count, static_cast<void**>(nullptr)));
    std::vector<void*> found(count);
    if (count > 0) check(call(name, parent..., &count, found.data()));
    if (count < found.size()) found.resize(count);
    return found;
  }

  /// The first of these members of a function's answer that the device has filled, and that is at least
  /// `least`.
  Reading member(const char* name, void* handle, const std::vector<std::size_t>& words,
                 std::uint32_t least) const {
    Words answer{};
    if (const int status = call(name, handle, &answer); status != 0) return reading(status, 0);
    for (const std::size_t word : words) {
      if (is_filled(answer[word]) && answer[word] >= least) return Reading::of(answer[word]);
    }
    return Reading::unsupported();
  }

  Reading temperature(void* handle, int sensor) const {
    return query<std::int64_t>("amdsmi_get_temp_metric", 1, handle, sensor, kCurrentTemperature);
  }

  const char* words_for(int status) const override {
    const char* words = nullptr;
    call("amdsmi_status_code_to_string", status, &words);
    return words;
  }

  std::vector<std::size_t> power_words_;
  std::vector<void*> devices_;
};

/// RocmSmi is AMD's earlier management library.
class RocmSmi final : public VendorLibrary {
 public:
  explicit RocmSmi(SharedLibrary library)
      : VendorLibrary(std::move(library), {kAmdNotSupported, kNoPermission, kNotYetImplemented}) {
    check(library_.require<int(std::uint64_t)>("rsmi_init")(0));
    check(library_.require<int(std::uint32_t*)>("rsmi_num_monitor_devices")(&count_));
  }

  Reading read(int device, GpuMetric metric) const {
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
  static constexpr int kNoPermission = 4;
  static constexpr int kNotYetImplemented = 9;
  static constexpr std::uint32_t kFirstPowerSensor = 0;

  Reading temperature(std::uint32_t index, std::uint32_t sensor) const {
    return query<std::int64_t>("rsmi_dev_temp_metric_get", 1e3, index, sensor, kCurrentTemperature);
  }

  const char* words_for(int status) const override {
    const char* words = nullptr;
    call("rsmi_status_string", status, &words);
    return words;
  }
};

/// Adds a sampler, and returns true, when the library is installed, starts and finds a device.
template <typename Library>
bool add_sampler(const std::string& name, const std::vector<std::string>& files,
                 std::vector<GpuSampler>& samplers, Round& round) {
  std::optional<SharedLibrary> installed;
  try {
    const auto library = std::make_shared<Library>(installed.emplace(files));
    if (library->device_count() == 0) return false;
    samplers.emplace_back(name, library->device_count(), std::bind_front(&Library::read, library));
    return true;
  } catch (const RunError& error) {
    if (installed)
      round.warn(name + " is installed but did not start (" + error.what() +
                 "), so it gives no GPU telemetry");
    return false;
  }
}

}  // namespace

std::vector<GpuSampler> start_gpu_samplers(Round& round) {
  std::vector<GpuSampler> samplers;
  add_sampler<Nvml>("NVML", {"libnvidia-ml.so.1"}, samplers, round);
  // AMD's two libraries see the same devices.
  if (!add_sampler<AmdSmi>("AMD-SMI", amd_smi_names(), samplers, round))
    add_sampler<RocmSmi>("ROCm-SMI", rocm_smi_names(), samplers, round);
  return samplers;
}

}  // namespace paceline::trace::telemetry
