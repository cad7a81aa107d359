// What NCCL asks of NVML. A pretend GPU has no NVLink, no fabric and no access to its peers.
#include <cstdlib>
#include <cstring>

#include "devices.h"

using namespace pretend;

namespace {

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;

char devices[kDevices];

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int) { return "the pretend GPU cannot do this"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = kDevices;
  return 0;
}

int nvmlDeviceGetHandleByIndex(unsigned index, char** device) {
  if (index >= kDevices) return kNotFound;
  *device = &devices[index];
  return 0;
}

int nvmlDeviceGetHandleByPciBusId(const char* bus_id, char** device) {
  return nvmlDeviceGetHandleByIndex(std::strtoul(std::strchr(bus_id, ':') + 1, nullptr, 16) - 1, device);
}

int nvmlDeviceGetIndex(const char* device, unsigned* index) {
  *index = device - devices;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(char*, int* major, int* minor) {
  *major = kMajor;
  *minor = kMinor;
  return 0;
}

int nvmlDeviceGetP2PStatus(char*, char*, int, int* status) {
  constexpr int kNoAccess = 5;
  *status = kNoAccess;
  return 0;
}

int nvmlDeviceGetNvLinkState() { return kNotSupported; }
int nvmlDeviceGetNvLinkCapability() { return kNotSupported; }
int nvmlDeviceGetFieldValues() { return kNotSupported; }
int nvmlDeviceGetPciInfo_v3() { return kNotSupported; }
int nvmlDeviceGetPciInfoExt() { return kNotSupported; }

}  // extern "C"
