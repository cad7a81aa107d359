#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "devices.h"

using namespace stand_in;

namespace {
constexpr int kNotSupported = 3;
constexpr int kGpuIsLost = 15;
unsigned handles[kDevices] = {0, 1, 2};
}  // namespace

extern "C" {

int nvmlInit_v2() {
  std::puts("a banner");
  std::fflush(stdout);
  while (std::getenv("STAND_IN_HANGS") != nullptr) pause();
  return 0;
}

const char* nvmlErrorString(int status) { return status == kGpuIsLost ? "GPU is lost" : "Unknown Error"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = kDevices;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned** device) {
  *device = &handles[index];
  return 0;
}

int nvmlDeviceGetUtilizationRates(const unsigned* device, unsigned* gpu_and_memory) {
  gpu_and_memory[0] = kBusyPercent;
  gpu_and_memory[1] = 5;
  return fails_now(*device) ? kGpuIsLost : 0;
}

int nvmlDeviceGetPowerUsage(const unsigned* device, unsigned* milliwatts) {
  *milliwatts = kWatts * 1000;
  return *device == kWithoutPower ? kNotSupported : 0;
}

int nvmlDeviceGetTemperature(const unsigned*, int sensor, unsigned* degrees) {
  *degrees = kDegrees;
  return sensor == 0 ? 0 : kNotSupported;
}

int nvmlDeviceGetMemoryInfo(const unsigned*, std::uint64_t* total_free_used) {
  total_free_used[0] = kUsedBytes + 7;
  total_free_used[1] = 7;
  total_free_used[2] = kUsedBytes;
  return 0;
}
}
