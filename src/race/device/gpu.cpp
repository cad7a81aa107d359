#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>

#include "base/errors.h"
#include "base/text.h"
#include "race/device/blas.h"
#include "race/device/device.h"
#include "race/device/runtime.h"

namespace paceline::race {
namespace {

constexpr int kInferDirection = 4;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kUntimedEvent = 2;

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
    blas_.reset();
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
  std::unique_ptr<Blas> blas_;
};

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

}  // namespace paceline::race
