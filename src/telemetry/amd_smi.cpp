#include <array>
#include <cstdint>

#include "base/errors.h"
#include "telemetry/gpu_library.h"
#include "telemetry/libraries.h"

namespace paceline::trace::telemetry {
namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 2;
constexpr int kNotYetImplemented = 3;
constexpr int kNoPermission = 10;

constexpr std::uint64_t kInitAmdGpus = 2;
constexpr int kEdgeSensor = 0;
constexpr int kJunctionSensor = 1;
constexpr int kCurrentTemperature = 0;
constexpr int kVideoMemory = 0;

/// Room for any of the library's structs, whose sizes change from version to version.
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

class AmdSmi : public GpuLibrary {
 public:
  explicit AmdSmi(SharedLibrary library) : library_(std::move(library)) {
    check(library_.require<int(std::uint64_t)>("amdsmi_init")(kInitAmdGpus));
    Words version{};
    check(call("amdsmi_get_lib_version", &version));
    power_words_ = power_words(version);
    for (void* socket : handles("amdsmi_get_socket_handles")) {
      for (void* device : handles("amdsmi_get_processor_handles", socket)) devices_.push_back(device);
    }
  }

  int device_count() const override { return static_cast<int>(devices_.size()); }

  Reading read(int device, GpuMetric metric) override {
    void* handle = devices_[static_cast<std::size_t>(device)];
    switch (metric) {
      case GpuMetric::kBusy:
        return busy(handle);
      case GpuMetric::kPower:
        return power(handle);
      case GpuMetric::kTemperature:
        return temperature(handle, kJunctionSensor).or_else([&] { return temperature(handle, kEdgeSensor); });
      case GpuMetric::kMemory: {
        std::uint64_t bytes = 0;
        const int status = call("amdsmi_get_gpu_memory_usage", handle, kVideoMemory, &bytes);
        return status == kSuccess ? Reading::of(static_cast<double>(bytes)) : failure(status);
      }
    }
    return Reading::unsupported();
  }

 private:
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = library_.find<int(Arguments...)>(name);
    return function != nullptr ? function(arguments...) : kNotSupported;
  }

  template <typename... Parent>
  std::vector<void*> handles(const char* name, Parent... parent) const {
    std::uint32_t count = 0;
    check(call(name, parent..., &count, static_cast<void**>(nullptr)));
    std::vector<void*> found(count);
    if (count > 0) check(call(name, parent..., &count, found.data()));
    if (count < found.size()) found.resize(count);
    return found;
  }

  Reading busy(void* handle) const {
    Words activity{};
    const int status = call("amdsmi_get_gpu_activity", handle, &activity);
    if (status != kSuccess) return failure(status);
    return is_filled(activity[0]) ? Reading::of(activity[0]) : Reading::unsupported();
  }

  Reading power(void* handle) const {
    Words info{};
    const int status = call("amdsmi_get_power_info", handle, &info);
    if (status != kSuccess) return failure(status);
    for (const std::size_t word : power_words_) {
      if (is_filled(info[word]) && info[word] != 0) return Reading::of(info[word]);
    }
    return Reading::unsupported();
  }

  Reading temperature(void* handle, int sensor) const {
    std::int64_t degrees = 0;
    const int status = call("amdsmi_get_temp_metric", handle, sensor, kCurrentTemperature, &degrees);
    return status == kSuccess ? Reading::of(static_cast<double>(degrees)) : failure(status);
  }

  Reading failure(int status) const {
    const bool unsupported =
        status == kNotSupported || status == kNotYetImplemented || status == kNoPermission;
    return unsupported ? Reading::unsupported() : Reading::failed(describe(status));
  }

  std::string describe(int status) const {
    const char* words = nullptr;
    call("amdsmi_status_code_to_string", status, &words);
    return describe_status(status, words);
  }

  void check(int status) const {
    if (status != kSuccess) throw RunError(describe(status));
  }

  SharedLibrary library_;
  std::vector<std::size_t> power_words_;
  std::vector<void*> devices_;
};

}  // namespace

std::unique_ptr<GpuLibrary> start_amd_smi() {
  auto library = load_if_installed(amd_smi_names());
  return library ? std::make_unique<AmdSmi>(std::move(*library)) : nullptr;
}

}  // namespace paceline::trace::telemetry
