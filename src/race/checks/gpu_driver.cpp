#include "race/checks/gpu_driver.h"

#include <array>

#include "base/errors.h"
#include "base/files.h"
#include "base/text.h"

namespace paceline::race {
namespace {

constexpr const char* kPtxKernels =
#include "data/kernels.ptx.inc"
    ;
constexpr const char* kHipKernels =
#include "data/kernels.hip.inc"
    ;

/// The HIP runtime had its compiler's functions inside it until ROCm 7, which keeps them in a library beside
/// it.
SharedLibrary load_hiprtc(const SharedLibrary& runtime) {
  if (runtime.find<void()>("hiprtcCreateProgram") != nullptr) return runtime;
  const fs::path folder = fs::path(runtime.name()).parent_path();
  return SharedLibrary({folder / "libhiprtc.so.7", folder / "libhiprtc.so"});
}

/// Compiles the kernels for the current GPU.
std::string compile_for_amd(const SharedLibrary& hiprtc) {
  void* program = nullptr;
  const auto check = [&](int status) {
    if (status != 0)
      throw RunError(std::string("hiprtc: ") +
                     hiprtc.require<const char*(int)>("hiprtcGetErrorString")(status));
  };
  const auto read = [&](const std::string& getter) {
    std::size_t size = 0;
    check(hiprtc.require<int(void*, std::size_t*)>(getter + "Size")(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(hiprtc.require<int(void*, char*)>(getter)(program, bytes.data()));
    return bytes;
  };
  check(hiprtc.require<int(void**, const char*, const char*, int, const char**, const char**)>(
      "hiprtcCreateProgram")(&program, kHipKernels, "kernels.hip", 0, nullptr, nullptr));
  const char* option = "-O3";
  if (hiprtc.require<int(void*, int, const char**)>("hiprtcCompileProgram")(program, 1, &option) != 0)
    throw RunError("hiprtc cannot compile the kernels: " + replaced(read("hiprtcGetProgramLog"), "\n", " "));
  std::string code = read("hiprtcGetCode");
  check(hiprtc.require<int(void**)>("hiprtcDestroyProgram")(&program));
  return code;
}

}  // namespace

GpuDriver::GpuDriver(Hardware hardware)
    : is_amd_(hardware == Hardware::kAmd),
      library_(is_amd_ ? load_library(hardware, Library::kRuntime) : SharedLibrary({"libcuda.so.1"})) {}

template <typename... Arguments>
void GpuDriver::call(const char* nvidia, const char* amd, Arguments... arguments) const {
  const char* name = is_amd_ ? amd : nvidia;
  check(library_.require<int(Arguments...)>(name)(arguments...), name);
}

void GpuDriver::check(int status, const char* name) const {
  if (status == 0) return;
  const char* words = nullptr;
  if (is_amd_) {
    words = library_.require<const char*(int)>("hipGetErrorString")(status);
  } else {
    library_.require<int(int, const char**)>("cuGetErrorString")(status, &words);
  }
  throw RunError(std::string(name) + ": " + (words != nullptr ? words : "error " + std::to_string(status)));
}

int GpuDriver::count_gpus() const {
  constexpr int kSeesNone = 100;
  // HIP starts by itself, and its hipInit has no status for a machine without GPUs.
  int count = 0;
  const int status = is_amd_ ? library_.require<int(int*)>("hipGetDeviceCount")(&count)
                             : library_.require<int(unsigned)>("cuInit")(0);
  if (status == kSeesNone) return 0;
  check(status, is_amd_ ? "hipGetDeviceCount" : "cuInit");
  call("cuDeviceGetCount", "hipGetDeviceCount", &count);
  return count;
}

int GpuDriver::handle_of(int gpu) const {
  int handle = 0;
  call("cuDeviceGet", "hipDeviceGet", &handle, gpu);
  return handle;
}

std::string GpuDriver::describe(int gpu) const {
  constexpr int kRoom = 255;
  std::array<char, kRoom + 1> model{};
  std::array<char, kRoom + 1> bus{};
  call("cuDeviceGetName", "hipDeviceGetName", model.data(), kRoom, handle_of(gpu));
  call("cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId", bus.data(), kRoom, handle_of(gpu));
  return std::string(model.data()) + ", " + bus.data();
}

void* GpuDriver::open(int gpu) {
  if (is_amd_) {
    call("", "hipSetDevice", gpu);
  } else {
    void* context = nullptr;
    call("cuDevicePrimaryCtxRetain", "", &context, handle_of(gpu));
    call("cuCtxSetCurrent", "", context);
  }
  // HIP may read a module's image again when a kernel is first used.
  const std::string& image =
      images_.emplace_back(is_amd_ ? compile_for_amd(load_hiprtc(library_)) : kPtxKernels);
  void* module = nullptr;
  call("cuModuleLoadData", "hipModuleLoadData", &module, image.c_str());
  return module;
}

void* GpuDriver::find_kernel(void* module, const char* name) const {
  void* kernel = nullptr;
  call("cuModuleGetFunction", "hipModuleGetFunction", &kernel, module, name);
  return kernel;
}

GpuDriver::Address GpuDriver::allocate(std::size_t bytes) const {
  Address address = 0;
  call("cuMemAlloc_v2", "hipMalloc", &address, bytes);
  return address;
}

void GpuDriver::zero(Address address, std::size_t bytes) const {
  call("cuMemsetD8_v2", "hipMemsetD8", address, static_cast<unsigned char>(0), bytes);
}

void GpuDriver::fetch(void* to, Address from, std::size_t bytes) const {
  call("cuMemcpyDtoH_v2", "hipMemcpyDtoH", to, from, bytes);
}

void GpuDriver::launch(void* kernel, Address results, Address buffer, unsigned threads,
                       unsigned value) const {
  std::array<void*, 4> arguments = {&results, &buffer, &threads, &value};
  constexpr unsigned kSharedBytes = 0;
  void* const default_stream = nullptr;
  void** const no_extras = nullptr;
  call("cuLaunchKernel", "hipModuleLaunchKernel", kernel, threads / kBlockThreads, 1U, 1U, kBlockThreads, 1U,
       1U, kSharedBytes, default_stream, arguments.data(), no_extras);
}

void GpuDriver::synchronize() const { call("cuCtxSynchronize", "hipDeviceSynchronize"); }

}  // namespace paceline::race
