// NVML's answers on a GPU's health. Each is the number in the file $STAND_IN_GPUS/ADDRESS/NAME, or else 0, so
// that a test's job can make a GPU sick while it runs.

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <list>
#include <string>
#include <vector>

namespace {

constexpr int kTimeout = 10;
constexpr int kLostGpu = 15;

/// A handle is the path of its GPU's folder.
std::list<std::string> folders;
std::vector<const std::string*> registered;

std::uint64_t number_of(const std::string* gpu, const char* name) {
  std::uint64_t number = 0;
  std::ifstream(*gpu + "/" + name) >> number;
  return number;
}

int status_of(const std::string* gpu) {
  while (number_of(gpu, "hangs") != 0) pause();
  if (number_of(gpu, "crashes") != 0) _exit(1);
  return number_of(gpu, "lost") != 0 ? kLostGpu : 0;
}

struct Event {
  const std::string* device;
  std::uint64_t type;
  std::uint64_t data;
};

}  // namespace

extern "C" {

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, const std::string** gpu) {
  const char* root = std::getenv("STAND_IN_GPUS");
  *gpu = &folders.emplace_back(std::string(root != nullptr ? root : "") + "/" + address);
  return 0;
}

/// Drivers before 535 have only this name.
int nvmlDeviceGetCurrentClocksThrottleReasons(const std::string* gpu, std::uint64_t* reasons) {
  *reasons = number_of(gpu, "reasons");
  // A job can count the samples that have been taken.
  std::ofstream(*gpu + "/samples", std::ios::app) << "\n";
  return status_of(gpu);
}

int nvmlDeviceGetTotalEccErrors(const std::string* gpu, int type, int /*period*/, std::uint64_t* count) {
  *count = number_of(gpu, type == 0 ? "corrected" : "uncorrected");
  return status_of(gpu);
}

int nvmlDeviceGetRemappedRows(const std::string* gpu, unsigned* corrected, unsigned* uncorrected,
                              unsigned* is_pending, unsigned* has_failed) {
  *corrected = *has_failed = 0;
  *uncorrected = static_cast<unsigned>(number_of(gpu, "rows"));
  *is_pending = static_cast<unsigned>(number_of(gpu, "pending"));
  return status_of(gpu);
}

int nvmlDeviceGetEnforcedPowerLimit(const std::string* gpu, unsigned* milliwatts) {
  *milliwatts = 700'000;
  return status_of(gpu);
}

int nvmlEventSetCreate(void** set) {
  *set = static_cast<void*>(&registered);
  return 0;
}

int nvmlDeviceRegisterEvents(const std::string* gpu, std::uint64_t /*types*/, void* /*set*/) {
  registered.push_back(gpu);
  return 0;
}

int nvmlEventSetWait_v2(void* /*set*/, Event* event, unsigned /*milliseconds*/) {
  for (const std::string* gpu : registered) {
    *event = {gpu, 0x8, number_of(gpu, "xid")};
    if (event->data != 0) return std::remove((*gpu + "/xid").c_str());
  }
  return kTimeout;
}
}
