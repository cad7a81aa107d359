// The few functions of the CUDA driver that NCCL cannot do without.
#include <cstring>

#include "devices.h"
#include "kernel.h"
#include "streams.h"

using namespace pretend;

extern "C" {

int cuGetErrorString(int, const char** text) {
  *text = "the pretend GPU cannot do this";
  return 0;
}

int cuGetErrorName(int error, const char** text) { return cuGetErrorString(error, text); }

int cuDeviceGet(int* device, int index) {
  *device = index;
  return 0;
}

/// The attributes that NCCL asks the driver for are all features, and a pretend GPU has none.
int cuDeviceGetAttribute(int* value, int, int) { return *value = 0; }

int cuDeviceGetUuid(char* uuid, int device) {
  std::memset(uuid, device + 1, 16);
  return 0;
}

int cuCtxGetCurrent(void** context) {
  static char contexts[kDevices];
  *context = &contexts[current_device];
  return 0;
}

int cuCtxGetDevice(int* device) { return cuDeviceGet(device, current_device); }

int cuMemGetAllocationGranularity(std::size_t* bytes, const void*, int) {
  *bytes = std::size_t{2} << 20;
  return 0;
}

int cuStreamIsCapturing(void* stream, int* status) {
  *status = capture_of(stream_of(stream)) != nullptr ? 1 : 0;
  return 0;
}

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void* stream;
};

/// `extra` holds a key, the arguments, another key and a pointer to their size.
int cuLaunchKernelEx(const LaunchConfig* config, void*, void**, void** extra) {
  const auto* first = static_cast<const std::byte*>(extra[1]);
  std::vector arguments(first, first + *static_cast<const std::size_t*>(extra[3]));
  enqueue(stream_of(config->stream), [arguments = std::move(arguments)] { run_nccl_kernel(arguments); });
  return 0;
}

}  // extern "C"
