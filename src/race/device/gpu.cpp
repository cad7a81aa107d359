#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>

#include "base/errors.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "race/device/blas.h"
#include "race/device/device.h"

namespace paceline::race {
namespace {

/// HIP mirrors CUDA's runtime, constants included, under another prefix.
struct Vendor {
  Hardware hardware;
  std::string name;
  std::string prefix;
  std::vector<std::string> libraries;
  std::string allocate_pinned;
  std::string free_pinned;
};

std::vector<Vendor> vendors() {
  return {{Hardware::kNvidia,
           "CUDA",
           "cuda",
           {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0", "libcudart.so",
            "/usr/local/cuda/lib64/libcudart.so"},
           "HostAlloc",
           "FreeHost"},
          {Hardware::kAmd,
           "HIP",
           "hip",
           {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so",
            "/opt/rocm/lib/libamdhip64.so"},
           "HostMalloc",
           "HostFree"}};
}

constexpr int kNoDevice = 100;
constexpr int kInferDirection = 4;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kUntimedEvent = 2;

/// A function of the runtime that throws when it fails.
template <typename... Arguments>
class Call {
 public:
  Call(const SharedLibrary& library, const Vendor& vendor, const std::string& name)
      : unchecked(library.require<int(Arguments...)>(vendor.prefix + name)),
        name_(vendor.prefix + name),
        explain_(library.require<const char*(int)>(vendor.prefix + "GetErrorString")) {}

  void operator()(Arguments... arguments) const { check(unchecked(arguments...)); }
  void check(int status) const {
    if (status != 0) throw RunError(name_ + ": " + explain_(status));
  }

  int (*unchecked)(Arguments...);

 private:
  std::string name_;
  const char* (*explain_)(int);
};

class Gpu : public Device {
 public:
  Gpu(const SharedLibrary& library, const Vendor& vendor, int index, bool with_blas)
      : library_(library), vendor_(vendor), index_(index) {
    set_device_(index);
    const Call<void**, unsigned> create_stream(library, vendor, "StreamCreateWithFlags");
    for (void*& stream : streams_) create_stream(&stream, kNonBlockingStream);
    if (with_blas) blas_ = open_blas(vendor.hardware, handle(Stream::kMain));
  }

  ~Gpu() override {
    drain_.unchecked();
    blas_.reset();
    for (void* stream : streams_) destroy_stream_.unchecked(stream);
    for (const auto& [block, free] : blocks_) free(block);
  }

  Hardware hardware() const override { return vendor_.hardware; }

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

  void multiply(Dtype dtype, const Product& product) override { blas_->multiply(dtype, product); }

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
  void* handle(Stream stream) const { return streams_[static_cast<std::size_t>(stream)]; }

  SharedLibrary library_;
  Vendor vendor_;
  int index_;
  Call<int> set_device_{library_, vendor_, "SetDevice"};
  Call<> drain_{library_, vendor_, "DeviceSynchronize"};
  Call<void**, std::size_t> allocate_{library_, vendor_, "Malloc"};
  Call<void*> free_{library_, vendor_, "Free"};
  Call<void**, std::size_t, unsigned> allocate_pinned_{library_, vendor_, vendor_.allocate_pinned};
  Call<void*> free_pinned_{library_, vendor_, vendor_.free_pinned};
  Call<void*, const void*, std::size_t, int, void*> copy_{library_, vendor_, "MemcpyAsync"};
  Call<void*, int, std::size_t, void*> fill_{library_, vendor_, "MemsetAsync"};
  Call<void*> destroy_stream_{library_, vendor_, "StreamDestroy"};
  Call<void**, unsigned> create_event_{library_, vendor_, "EventCreateWithFlags"};
  Call<void*> destroy_event_{library_, vendor_, "EventDestroy"};
  Call<void*, void*> record_{library_, vendor_, "EventRecord"};
  Call<void*, void*, unsigned> wait_{library_, vendor_, "StreamWaitEvent"};
  Call<void*> synchronize_{library_, vendor_, "EventSynchronize"};

  std::array<void*, kStreams> streams_{};
  std::vector<std::pair<void*, int (*)(void*)>> blocks_;
  std::vector<std::vector<std::byte>> pageable_;
  std::unique_ptr<Blas> blas_;
};

int count_gpus(const SharedLibrary& library, const Vendor& vendor) {
  const Call<int*> get_count(library, vendor, "GetDeviceCount");
  int count = 0;
  const int status = get_count.unchecked(&count);
  if (status == kNoDevice) return 0;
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

std::unique_ptr<Device> open_gpu(int local_rank, bool with_blas) {
  std::vector<std::string> reasons;
  for (const Vendor& vendor : vendors()) {
    std::optional<SharedLibrary> library;
    int count = 0;
    try {
      count = count_gpus(library.emplace(vendor.libraries), vendor);
    } catch (const RunError& error) {
      reasons.push_back(vendor.name + ": " + error.what());
    }
    if (count == 0) continue;
    // A launcher that gives each rank a GPU of its own shows it just that one.
    if (count > 1 && local_rank >= count) {
      throw RunError("this node has " + count_of(count, "GPU") + ", and none is left for its rank number " +
                     std::to_string(local_rank));
    }
    return std::make_unique<Gpu>(*library, vendor, count == 1 ? 0 : local_rank, with_blas);
  }
  if (reasons.size() < vendors().size()) return nullptr;
  throw RunError("no GPU can be used (the transports gloo and mpi run on the CPU)\n  " +
                 join(reasons, "\n  "));
}

}  // namespace paceline::race
