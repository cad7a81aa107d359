// Stands in for NVIDIA's driver, and for the like calls of HIP and its compiler. The kernels are node-check's
// own: the PTX is interpreted, and the HIP source is compiled into this library as C++.

#include <cstdio>
#include <cstring>
#include <deque>

#include "ptx.h"
#include "streams.h"

namespace stand_in {
namespace hip_kernels {

// NOLINTBEGIN: these are HIP's names.
struct {
  unsigned x;
} blockIdx, threadIdx;
#define __global__
#define __device__
// NOLINTEND
#include "race/checks/kernels.hip"

}  // namespace hip_kernels

namespace {

constexpr int kUnknownError = 999;
constexpr std::string_view kCodeObject{"code\0object", 11};

/// A Kernel runs one thread.
struct Kernel {
  std::string name;
  std::function<void(unsigned block, unsigned thread, void** arguments)> run;
};

std::deque<std::string> modules;
std::deque<Kernel> kernels;
int context_gpu = -1;

template <typename Type>
Type argument(void** arguments, int index) {
  return *static_cast<Type*>(arguments[index]);
}

void run_hip_thread(decltype(hip_kernels::turn)* body, unsigned block, unsigned thread, void** arguments) {
  hip_kernels::blockIdx.x = block;
  hip_kernels::threadIdx.x = thread;
  const std::size_t threads = argument<unsigned>(arguments, 2);
  void* buffer = argument<void*>(arguments, 1);
  body(
      reinterpret_cast<unsigned*>(device_bytes(argument<void*>(arguments, 0), 4 * threads)),
      reinterpret_cast<hip_kernels::Quad*>(buffer == nullptr ? nullptr : device_bytes(buffer, 512 * threads)),
      argument<unsigned>(arguments, 2), argument<unsigned>(arguments, 3));
}

int load_module(void** module, std::string image, int gpu) {
  if (gpu < 0) refuse("a module was loaded before a GPU was chosen");
  if (setting("STAND_IN_BROKEN_GPU") == gpu) return kUnknownError;
  context_gpu = gpu;
  *module = &modules.emplace_back(std::move(image));
  return 0;
}

}  // namespace

extern "C" {

int cudaGetDeviceCount(int* count);
int cudaMalloc(void** address, std::size_t bytes);

int cuGetErrorString(int /*status*/, const char** words) {
  *words = "unknown error";
  return 0;
}

int cuInit(unsigned flags) {
  int count = 0;
  return flags != 0 || setting("STAND_IN_DRIVER_FAILS") > 0 ? kUnknownError : cudaGetDeviceCount(&count);
}

int cuDeviceGetCount(int* count) { return cudaGetDeviceCount(count); }

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int room, int /*device*/) {
  std::snprintf(name, room, "Stand-in");
  return 0;
}

int cuDeviceGetPCIBusId(char* name, int room, int device) {
  std::snprintf(name, room, "0000:%02d:00.0", device);
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  static std::deque<int> contexts;
  *context = &contexts.emplace_back(device);
  return 0;
}

int cuCtxSetCurrent(void* context) {
  context_gpu = *static_cast<int*>(context);
  return 0;
}

int cuCtxSynchronize() { return 0; }
int cuMemAlloc_v2(void** address, std::size_t bytes) { return cudaMalloc(address, bytes); }

int cuMemsetD8_v2(void* to, unsigned char value, std::size_t bytes) {
  std::memset(device_bytes(to, bytes), value, bytes);
  return 0;
}

int cuMemcpyDtoH_v2(void* to, void* from, std::size_t bytes) {
  std::memcpy(to, device_bytes(from, bytes), bytes);
  return 0;
}

int cuModuleLoadData(void** module, const char* image) { return load_module(module, image, context_gpu); }

int cuModuleGetFunction(void** kernel, void* module, const char* name) {
  *kernel = &kernels.emplace_back(
      Kernel{name, std::bind_front(&PtxKernel::run, PtxKernel(*static_cast<std::string*>(module), name))});
  return 0;
}

int cuLaunchKernel(void* handle, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared, void* stream, void** arguments,
                   void** extras) {
  if (blocks == 0 || grid_y * grid_z * block_y * block_z != 1 || shared != 0 || stream != nullptr ||
      extras != nullptr)
    return kUnknownError;
  const Kernel& kernel = *static_cast<Kernel*>(handle);
  for (unsigned at = 0; at < blocks * threads; ++at) kernel.run(at / threads, at % threads, arguments);
  if (kernel.name == "store" && setting("STAND_IN_BAD_MEMORY_ON_GPU") == context_gpu) {
    const std::size_t bytes = std::size_t{512} * blocks * threads;
    device_bytes(argument<void*>(arguments, 1), bytes)[bytes - 1] ^= 1;
  }
  return 0;
}

int hipModuleLoadData(void** module, const char* image) {
  if (std::memcmp(image, kCodeObject.data(), kCodeObject.size()) != 0) return kUnknownError;
  return load_module(module, "", chosen_gpu());
}

int hipModuleGetFunction(void** kernel, void* /*module*/, const char* name) {
  const std::map<std::string, decltype(hip_kernels::turn)*> bodies = {
      {"turn", hip_kernels::turn}, {"store", hip_kernels::store}, {"compare", hip_kernels::compare}};
  *kernel = &kernels.emplace_back(Kernel{name, std::bind_front(run_hip_thread, bodies.at(name))});
  return 0;
}

int hiprtcCreateProgram(void** program, const char* source, const char* /*name*/, int headers,
                        const char** /*sources*/, const char** /*names*/) {
  *program = &modules.emplace_back(source);
  return headers;
}

int hiprtcCompileProgram(void* program, int /*count*/, const char** /*options*/) {
  return static_cast<std::string*>(program)->find("__global__") == std::string::npos ? kUnknownError : 0;
}

int hiprtcGetCodeSize(void* /*program*/, std::size_t* size) {
  *size = kCodeObject.size();
  return 0;
}

int hiprtcGetCode(void* /*program*/, char* code) {
  kCodeObject.copy(code, kCodeObject.size());
  return 0;
}

int hiprtcDestroyProgram(void** /*program*/) { return 0; }

HIP_NAME(hipDeviceGet, cuDeviceGet);
HIP_NAME(hipDeviceGetName, cuDeviceGetName);
HIP_NAME(hipDeviceGetPCIBusId, cuDeviceGetPCIBusId);
HIP_NAME(hipMemsetD8, cuMemsetD8_v2);
HIP_NAME(hipMemcpyDtoH, cuMemcpyDtoH_v2);
HIP_NAME(hipModuleLaunchKernel, cuLaunchKernel);

}  // extern "C"
}  // namespace stand_in
