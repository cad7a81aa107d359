#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <memory>

#include "base/gpu_libraries.h"
#include "base/text.h"
#include "race/device/device.h"

namespace paceline::race {
namespace {

/// A Blas queues matrix products on one stream of the current GPU. The same operands always give the same
/// bits.
using Blas = std::function<void(Dtype, const Product&)>;

constexpr float kZero = 0;

void check(int status, const char* call) {
  if (status != 0) throw RunError(std::string(call) + " failed with status " + std::to_string(status));
}

Blas open_cublas(void* stream) {
  void* created = nullptr;
  const SharedLibrary library =
      load_library(Hardware::kNvidia, Library::kBlas, [&](const SharedLibrary& each) {
        check(each.require<int(void**)>("cublasCreate_v2")(&created), "cublasCreate");
      });
  auto* gemm =
      library.require<int(void*, int, int, int, int, int, const void*, const void*, int, int, const void*,
                          int, int, const void*, void*, int, int, int, int)>("cublasGemmEx");
  const std::shared_ptr<void> handle(created, library.require<int(void*)>("cublasDestroy_v2"));
  check(library.require<int(void*, void*)>("cublasSetStream_v2")(created, stream), "cublasSetStream");
  return [gemm, handle](Dtype dtype, const Product& p) {
    constexpr std::array kTypes = {14, 2, 0};  // CUDA_R_16BF, CUDA_R_16F, CUDA_R_32F
    constexpr int kNotTransposed = 0;
    constexpr int kCompute32F = 68;
    constexpr int kDefaultAlgorithm = -1;
    const int type = kTypes[static_cast<std::size_t>(dtype)];
    check(gemm(handle.get(), kNotTransposed, kNotTransposed, p.m, p.n, p.k, &p.scale, p.left, type, p.m,
               p.right, type, p.k, &kZero, p.result, type, p.m, kCompute32F, kDefaultAlgorithm),
          "cublasGemmEx");
  };
}

Blas open_rocblas(void* stream) {
  const SharedLibrary library = load_library(Hardware::kAmd, Library::kBlas);
  auto* gemm = library.require<int(void*, int, int, int, int, int, const void*, const void*, int, int,
                                   const void*, int, int, const void*, const void*, int, int, void*, int, int,
                                   int, int, int, unsigned)>("rocblas_gemm_ex");
  void* created = nullptr;
  check(library.require<int(void**)>("rocblas_create_handle")(&created), "rocblas_create_handle");
  const std::shared_ptr<void> handle(created, library.require<int(void*)>("rocblas_destroy_handle"));
  check(library.require<int(void*, void*)>("rocblas_set_stream")(created, stream), "rocblas_set_stream");
  // Atomic additions come in any order, and would make a healthy GPU's results differ from run to run.
  constexpr int kNotAllowed = 0;
  check(library.require<int(void*, int)>("rocblas_set_atomics_mode")(created, kNotAllowed),
        "rocblas_set_atomics_mode");
  return [gemm, handle](Dtype dtype, const Product& p) {
    constexpr int kFloat32 = 151;
    constexpr std::array kTypes = {168, 150, kFloat32};  // rocblas_datatype_bf16_r, f16_r, f32_r
    constexpr int kNotTransposed = 111;
    const int type = kTypes[static_cast<std::size_t>(dtype)];
    check(gemm(handle.get(), kNotTransposed, kNotTransposed, p.m, p.n, p.k, &p.scale, p.left, type, p.m,
               p.right, type, p.k, &kZero, p.result, type, p.m, p.result, type, p.m, kFloat32, 0, 0, 0),
          "rocblas_gemm_ex");
  };
}

/// Loads cuBLAS or rocBLAS. Throws RunError.
Blas open_blas(Hardware hardware, void* stream) {
  try {
    return hardware == Hardware::kAmd ? open_rocblas(stream) : open_cublas(stream);
  } catch (const RunError& error) {
    throw RunError(std::string("the compute load needs BLAS (simulate_compute: false runs without it): ") +
                   error.what());
  }
}

constexpr int kInferDirection = 4;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kUntimedEvent = 2;

/// Gpu is a device behind CUDA's runtime or HIP's.
class Gpu : public Device {
 public:
  Gpu(Runtime runtime, int index, bool with_blas) : runtime_(std::move(runtime)), index_(index) {
    set_device_(index);
    const Call<void**, unsigned> create_stream(runtime_, "StreamCreateWithFlags");
    for (void*& stream : streams_) create_stream(&stream, kNonBlockingStream);
    if (with_blas) blas_ = open_blas(runtime_.hardware, handle(Stream::kMain));
  }

  ~Gpu() override {
    drain_.unchecked();
    blas_ = nullptr;
    for (void* stream : streams_) destroy_stream_.unchecked(stream);
    for (const auto& [block, free] : blocks_) free(block);
  }

  Hardware hardware() const override { return runtime_.hardware; }

  std::byte* allocate(std::size_t bytes, Memory memory) override {
    if (memory == Memory::kPageable) return pageable_.emplace_back(bytes).data();
    void* block = nullptr;
    if (memory == Memory::kPinned) allocate_pinned_(&block, bytes, 0);
    if (memory == Memory::kDevice) allocate_(&block, bytes);
    blocks_.emplace_back(block, memory == Memory::kPinned ? free_pinned_.unchecked : free_.unchecked);
    return static_cast<std::byte*>(block);
  }

  void copy(Stream stream, void* to, const void* from, std::size_t bytes) override {
    copy_(to, from, bytes, kInferDirection, handle(stream));
  }

  void fill(Stream stream, void* to, std::byte value, std::size_t bytes) override {
    fill_(to, static_cast<int>(value), bytes, handle(stream));
  }

  void multiply(Dtype dtype, const Product& product) override { blas_(dtype, product); }

  void launch(Stream stream, std::function<void(void*)> call) override { call(handle(stream)); }

  Event record(Stream stream) override {
    void* created = nullptr;
    create_event_(&created, kUntimedEvent);
    // The runtime keeps an event that is destroyed early until the work before it is done.
    Event event(created, destroy_event_.unchecked);
    record_(created, handle(stream));
    return event;
  }

  void wait(Stream stream, const Event& event) override { wait_(handle(stream), event.get(), 0); }

  void synchronize(const Event& event) override {
    // A new thread would otherwise open GPU 0.
    set_device_(index_);
    synchronize_(event.get());
  }

 private:
  bool is_amd() const { return runtime_.hardware == Hardware::kAmd; }
  void* handle(Stream stream) const { return streams_[static_cast<std::size_t>(stream)]; }

  Runtime runtime_;
  int index_;
  Call<int> set_device_{runtime_, "SetDevice"};
  Call<> drain_{runtime_, "DeviceSynchronize"};
  Call<void**, std::size_t> allocate_{runtime_, "Malloc"};
  Call<void*> free_{runtime_, "Free"};
  Call<void**, std::size_t, unsigned> allocate_pinned_{runtime_, is_amd() ? "HostMalloc" : "HostAlloc"};
  Call<void*> free_pinned_{runtime_, is_amd() ? "HostFree" : "FreeHost"};
  Call<void*, const void*, std::size_t, int, void*> copy_{runtime_, "MemcpyAsync"};
  Call<void*, int, std::size_t, void*> fill_{runtime_, "MemsetAsync"};
  Call<void*> destroy_stream_{runtime_, "StreamDestroy"};
  Call<void**, unsigned> create_event_{runtime_, "EventCreateWithFlags"};
  Call<void*> destroy_event_{runtime_, "EventDestroy"};
  Call<void*, void*> record_{runtime_, "EventRecord"};
  Call<void*, void*, unsigned> wait_{runtime_, "StreamWaitEvent"};
  Call<void*> synchronize_{runtime_, "EventSynchronize"};

  std::array<void*, kStreams> streams_{};
  std::vector<std::pair<void*, int (*)(void*)>> blocks_;
  std::vector<std::vector<std::byte>> pageable_;
  Blas blas_;
};

/// Each vendor's hardware, and the prefix of its runtime's functions.
constexpr std::array kVendors = {std::pair(Hardware::kNvidia, "cuda"), std::pair(Hardware::kAmd, "hip")};
constexpr int kNoDevice = 100;

/// CUDA's own message calls a missing driver too old, which sends the reader after the wrong thing.
bool lacks_driver(const Runtime& runtime) {
  const auto get_version = runtime.library.find<int(int*)>("cudaDriverGetVersion");
  int version = -1;
  return get_version != nullptr && get_version(&version) == 0 && version == 0;
}

int count_gpus(const Runtime& runtime) {
  const Call<int*> get_count(runtime, "GetDeviceCount");
  int count = 0;
  const int status = get_count.unchecked(&count);
  if (status == kNoDevice) return 0;
  if (status != 0 && lacks_driver(runtime)) throw RunError("this machine has no NVIDIA driver");
  get_count.check(status);
  return count;
}

}  // namespace

bool has_gpu_driver() {
  // Containers are sometimes given /dev/null under a GPU's name.
  constexpr unsigned kMemoryDevices = 1;
  for (const char* path : {"/dev/nvidiactl", "/dev/kfd"}) {
    struct stat node{};
    if (stat(path, &node) == 0 && S_ISCHR(node.st_mode) && major(node.st_rdev) != kMemoryDevices) return true;
  }
  return false;
}

std::int64_t gpus_shown(const Environment& environment) {
  const auto count = environment.find("PACELINE_GPUS");
  return count == environment.end() ? 0 : parse_integer(count->second).value_or(0);
}

bool may_have_gpus(const Environment& environment) { return has_gpu_driver() || gpus_shown(environment) > 0; }

std::unique_ptr<Device> open_gpu(int local_rank, bool with_blas) {
  std::optional<Runtime> runtime = find_runtime();
  if (!runtime) return nullptr;
  const int count = runtime->gpus;
  // A launcher that gives each rank a GPU of its own shows it just that one.
  if (count > 1 && local_rank >= count) {
    throw RunError("this node has " + count_of(count, "GPU") + ", and none is left for its rank number " +
                   std::to_string(local_rank));
  }
  return std::make_unique<Gpu>(std::move(*runtime), count == 1 ? 0 : local_rank, with_blas);
}

std::optional<Runtime> find_runtime() {
  std::vector<std::string> reasons;
  for (const auto& [hardware, prefix] : kVendors) {
    try {
      std::optional<Runtime> runtime;
      load_library(hardware, Library::kRuntime, [&](const SharedLibrary& library) {
        runtime = Runtime{hardware, library, prefix};
        runtime->gpus = count_gpus(*runtime);
      });
      if (runtime->gpus > 0) return runtime;
    } catch (const RunError& error) {
      reasons.push_back(uppercase(prefix) + ": " + error.what());
    }
  }
  if (reasons.size() < kVendors.size()) return std::nullopt;
  // One line, since a trial's evidence is the last line that its process printed.
  throw RunError("no GPU can be used (the transports tcp and mpi run on the CPU). " + join(reasons, ". "));
}

}  // namespace paceline::race
