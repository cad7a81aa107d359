#include "telemetry/nvml_health.h"

#include <cstdint>

#include "base/errors.h"

namespace paceline::trace::telemetry {
namespace {

// These numbers and this struct are those of nvml.h.
constexpr int kNvmlNotSupported = 3;
constexpr int kNvmlFunctionNotFound = 13;
constexpr int kNvmlGpuIsLost = 15;
constexpr int kCorrectedErrors = 0;
constexpr int kUncorrectedErrors = 1;
constexpr int kSinceDriverLoaded = 0;
constexpr std::uint64_t kXidEvent = 0x8;
constexpr std::uint64_t kPowerCapReason = 0x4;
constexpr std::uint64_t kHeatReasons = 0x20 | 0x40;
constexpr std::uint64_t kHardwareReasons = 0x8 | 0x80;

struct NvmlEvent {
  void* device;
  std::uint64_t type;
  std::uint64_t data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

}  // namespace

template <typename... Arguments>
int NvmlHealth::call(const char* name, Arguments... arguments) const {
  auto* function = library_->find<int(Arguments...)>(name);
  return function != nullptr ? function(arguments...) : kNvmlFunctionNotFound;
}

NvmlHealth::NvmlHealth() {
  try {
    library_.emplace(std::vector<std::string>{"libnvidia-ml.so.1"});
  } catch (const RunError&) {
    problem_ = "libnvidia-ml.so.1 does not load";
    return;
  }
  if (const int status = call("nvmlInit_v2"); status != 0) {
    problem_ = describe(status);
  } else if (call("nvmlEventSetCreate", &events_) != 0) {
    events_ = nullptr;
  }
}

std::string NvmlHealth::describe(int status) const {
  auto* words_for = library_->find<const char*(int)>("nvmlErrorString");
  const char* words = words_for != nullptr ? words_for(status) : nullptr;
  return "NVML: " + (words != nullptr ? words : "status " + std::to_string(status));
}

bool NvmlHealth::succeeded(int status, const char* what, inspect::Device& gpu,
                           inspect::Health& reading) const {
  if (status == kNvmlGpuIsLost) {
    gpu.facts["lost"] = "yes";
  } else if (status != 0) {
    reading.miss(std::string(what) + " (" + describe(status) + ")");
  }
  return status == 0;
}

void* NvmlHealth::handle_of(inspect::Device& gpu, inspect::Health& reading) {
  if (const auto known = handles_.find(gpu.address); known != handles_.end()) return known->second;
  void* handle = nullptr;
  if (!succeeded(call("nvmlDeviceGetHandleByPciBusId_v2", gpu.address.c_str(), &handle), gpu.name.c_str(),
                 gpu, reading))
    return nullptr;
  // Where this fails the kernel's log still has the Xids, or is itself said to be unread.
  if (events_ != nullptr) call("nvmlDeviceRegisterEvents", handle, kXidEvent, events_);
  return handles_[gpu.address] = handle;
}

void NvmlHealth::read_throttling(void* handle, inspect::Device& gpu, inspect::Health& reading) const {
  std::uint64_t reasons = 0;
  int status = call("nvmlDeviceGetCurrentClocksEventReasons", handle, &reasons);
  if (status == kNvmlFunctionNotFound)
    status = call("nvmlDeviceGetCurrentClocksThrottleReasons", handle, &reasons);
  if (!succeeded(status, "throttling", gpu, reading)) return;
  const bool is_hot = (reasons & kHeatReasons) != 0;
  // The general bit for a slowdown by the hardware is also set when heat is its reason.
  gpu.throttled = {{"power", (reasons & kPowerCapReason) != 0},
                   {"heat", is_hot},
                   {"hardware", !is_hot && (reasons & kHardwareReasons) != 0}};
}

void NvmlHealth::read_memory(void* handle, inspect::Device& gpu, inspect::Health& reading) const {
  for (const int type : {kCorrectedErrors, kUncorrectedErrors}) {
    std::int64_t total = 0;
    const int status = call("nvmlDeviceGetTotalEccErrors", handle, type, kSinceDriverLoaded, &total);
    if (succeeded(status, "ECC counts", gpu, reading))
      gpu.counters[type == kCorrectedErrors ? "ecc_corrected" : "ecc_uncorrected"] = total;
  }
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned is_pending = 0;
  unsigned has_failed = 0;
  int status = call("nvmlDeviceGetRemappedRows", handle, &corrected, &uncorrected, &is_pending, &has_failed);
  if (status == 0) gpu.counters["remapped_rows"] = std::int64_t{corrected} + uncorrected;
  // GPUs before Ampere retire pages instead.
  if (status == kNvmlNotSupported)
    status = call("nvmlDeviceGetRetiredPagesPendingStatus", handle, &is_pending);
  if (!succeeded(status, "remapped rows", gpu, reading)) return;
  if (is_pending != 0) gpu.facts["remap_pending"] = "yes";
  if (has_failed != 0) gpu.facts["remap_failed"] = "yes";
}

void NvmlHealth::read_xids(inspect::Health& reading) {
  constexpr int kMostEvents = 256;
  NvmlEvent event{};
  for (int count = 0; events_ != nullptr && count < kMostEvents; ++count) {
    if (call("nvmlEventSetWait_v2", events_, &event, 0U) != 0) return;
    for (inspect::Device& gpu : reading.devices) {
      const auto handle = handles_.find(gpu.address);
      if (event.type == kXidEvent && handle != handles_.end() && handle->second == event.device)
        ++gpu.xids[static_cast<int>(event.data)];
    }
  }
}

void NvmlHealth::add_to(inspect::Health& reading, bool is_full) {
  if (!problem_.empty()) return reading.miss("throttling, ECC counts and remapped rows (" + problem_ + ")");
  for (inspect::Device& gpu : reading.devices) {
    void* handle = gpu.is_in_use ? handle_of(gpu, reading) : nullptr;
    if (handle == nullptr) continue;
    read_throttling(handle, gpu, reading);
    if (!is_full) continue;
    read_memory(handle, gpu, reading);
    unsigned milliwatts = 0;
    if (call("nvmlDeviceGetEnforcedPowerLimit", handle, &milliwatts) == 0)
      gpu.facts["power_limit"] = std::to_string(milliwatts / 1000);
  }
  read_xids(reading);
}

}  // namespace paceline::trace::telemetry
