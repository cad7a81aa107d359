// Stands in for the runtimes of CUDA and HIP.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "streams.h"

namespace stand_in {
namespace {

constexpr std::size_t kStreams = 16;
constexpr int kInvalidValue = 1;
constexpr int kNoDevice = 100;

/// For each stream, how many of its items are known to come first.
using Clock = std::array<std::size_t, kStreams>;

struct Mark {
  std::size_t stream = 0;
  Clock clock{};
};

struct Item {
  std::function<void()> work;
  std::optional<Mark> awaited;
};

struct Stream {
  std::size_t index = 0;
  Clock clock{};
  std::deque<Item> items;
  std::size_t done = 0;
};

struct Touch {
  Access access;
  Work kind;
  std::size_t stream;
  std::size_t position;
};

struct Block {
  std::size_t bytes;
  /// Null for pinned memory.
  char* backing;
};

std::recursive_mutex state;
std::mutex execution;
std::deque<Stream> streams;
std::map<const char*, Block> blocks;
std::vector<Touch> touches;
Clock host_clock{};
int overlapped_products = 0;
thread_local int own_gpu = -1;

void merge(Clock& clock, const Clock& other) {
  for (std::size_t i = 0; i < kStreams; ++i) clock[i] = std::max(clock[i], other[i]);
}

const std::pair<const char* const, Block>* block_of(const void* address, std::size_t bytes) {
  const std::lock_guard lock(state);
  const auto* start = static_cast<const char*>(address);
  auto found = blocks.upper_bound(start);
  if (found == blocks.begin()) return nullptr;
  --found;
  const char* end = found->first + found->second.bytes;
  if (start >= end) return nullptr;
  if (start + bytes > end) refuse("an access runs past the end of its allocation");
  return &*found;
}

char* real_bytes(const void* address, std::size_t bytes) {
  const auto* block = block_of(address, bytes);
  if (block == nullptr) refuse("the memory is neither on the device nor pinned");
  char* start = block->second.backing != nullptr ? block->second.backing : const_cast<char*>(block->first);
  return start + (static_cast<const char*>(address) - block->first);
}

Item item_at(std::size_t stream, std::size_t position) {
  const std::lock_guard lock(state);
  return streams[stream].items[position];
}

/// What other streams must do first is done before any of this stream's own work.
void run_until(const Mark& mark) {
  std::size_t& done = streams[mark.stream].done;
  for (std::size_t position = done; position < mark.clock[mark.stream]; ++position) {
    if (const auto awaited = item_at(mark.stream, position).awaited) run_until(*awaited);
  }
  for (; done < mark.clock[mark.stream]; ++done) {
    if (const auto work = item_at(mark.stream, done).work) work();
  }
}

void synchronize(const Mark& mark) {
  if (own_gpu < 0) refuse("a thread used the runtime without choosing its device");
  const std::lock_guard running(execution);
  run_until(mark);
  const std::lock_guard lock(state);
  merge(host_clock, mark.clock);
  std::erase_if(touches, [](const Touch& touch) { return touch.position <= host_clock[touch.stream]; });
}

bool conflict(const Access& left, const Access& right) {
  const auto* a = static_cast<const char*>(left.address);
  const auto* b = static_cast<const char*>(right.address);
  return (left.writes || right.writes) && a < b + right.bytes && b < a + left.bytes;
}

int allocate(void** address, std::size_t bytes, bool on_device) {
  const int protection = on_device ? PROT_NONE : PROT_READ | PROT_WRITE;
  *address = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*address == MAP_FAILED) return kInvalidValue;
  const std::lock_guard lock(state);
  blocks[static_cast<char*>(*address)] = {bytes, on_device ? new char[bytes] : nullptr};
  return 0;
}

int release(void* address, bool on_device) {
  const std::lock_guard lock(state);
  const auto block = blocks.find(static_cast<char*>(address));
  if (block == blocks.end() || (block->second.backing != nullptr) != on_device) refuse("a bad free");
  delete[] block->second.backing;
  munmap(address, block->second.bytes);
  blocks.erase(block);
  return 0;
}

}  // namespace

void enqueue(void* handle, Work kind, const std::vector<Access>& accesses, std::function<void()> work) {
  if (handle == nullptr) refuse("work on the default stream would serialise the others");
  const std::lock_guard lock(state);
  Stream& stream = *static_cast<Stream*>(handle);
  merge(stream.clock, host_clock);
  stream.items.push_back({std::move(work)});
  stream.clock[stream.index] = stream.items.size();
  bool overlaps = false;
  for (const Touch& touch : touches) {
    if (touch.position <= stream.clock[touch.stream]) continue;
    overlaps = overlaps || touch.kind == Work::kCollective;
    for (const Access& access : accesses) {
      if (conflict(access, touch.access))
        refuse("two streams use the same memory with no event between them");
    }
  }
  if (overlaps && kind == Work::kProduct) ++overlapped_products;
  for (const Access& access : accesses) touches.push_back({access, kind, stream.index, stream.items.size()});
}

char* device_bytes(const void* address, std::size_t bytes) {
  const auto* block = block_of(address, bytes);
  if (block == nullptr || block->second.backing == nullptr) refuse("the memory is not on the device");
  return real_bytes(address, bytes);
}

int chosen_gpu() { return own_gpu; }

int setting(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? -1 : std::stoi(text);
}

void refuse(const char* what) {
  std::fprintf(stderr, "stand-in: %s\n", what);
  std::_Exit(99);
}

extern "C" {

const char* cudaGetErrorString(int status) { return status == kNoDevice ? "no device" : "invalid value"; }

int cudaGetDeviceCount(int* count) {
  *count = setting("STAND_IN_GPUS");
  return *count > 0 ? 0 : kNoDevice;
}

int cudaSetDevice(int index) {
  own_gpu = index;
  return index == setting("LOCAL_RANK") || setting("STAND_IN_ANY_GPU") > 0 ? 0 : kInvalidValue;
}

int cudaMalloc(void** address, std::size_t bytes) { return allocate(address, bytes, true); }
int cudaFree(void* address) { return release(address, true); }
int cudaHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return allocate(address, bytes, false);
}
int cudaFreeHost(void* address) { return release(address, false); }

int cudaStreamCreateWithFlags(void** handle, unsigned flags) {
  const std::lock_guard lock(state);
  if (flags != 1 || streams.size() == kStreams) return kInvalidValue;
  *handle = &streams.emplace_back(Stream{.index = streams.size()});
  return 0;
}

int cudaStreamDestroy(void* /*handle*/) { return 0; }

int cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int direction, void* stream) {
  if (direction != 4) return kInvalidValue;
  char* target = real_bytes(to, bytes);
  if (block_of(from, bytes) == nullptr) {
    // Pageable memory is staged before the call returns.
    enqueue(stream, Work::kCopy, {{to, bytes, true}},
            [=, staged = std::string(static_cast<const char*>(from), bytes)] { staged.copy(target, bytes); });
  } else {
    enqueue(stream, Work::kCopy, {{to, bytes, true}, {from, bytes, false}},
            [=, source = real_bytes(from, bytes)] { std::memcpy(target, source, bytes); });
  }
  return 0;
}

int cudaMemsetAsync(void* to, int value, std::size_t bytes, void* stream) {
  enqueue(stream, Work::kCopy, {{to, bytes, true}},
          [=, target = device_bytes(to, bytes)] { std::memset(target, value, bytes); });
  return 0;
}

int cudaEventCreateWithFlags(void** event, unsigned /*flags*/) {
  *event = new Mark;
  return 0;
}

int cudaEventDestroy(void* event) {
  delete static_cast<Mark*>(event);
  return 0;
}

int cudaEventRecord(void* event, void* handle) {
  const std::lock_guard lock(state);
  const Stream& stream = *static_cast<Stream*>(handle);
  *static_cast<Mark*>(event) = {stream.index, stream.clock};
  return 0;
}

int cudaStreamWaitEvent(void* handle, void* event, unsigned /*flags*/) {
  const std::lock_guard lock(state);
  Stream& stream = *static_cast<Stream*>(handle);
  // As if the program had forgotten this stream's waits.
  if (setting("STAND_IN_IGNORE_WAITS_OF_STREAM") == static_cast<int>(stream.index)) return 0;
  const Mark& mark = *static_cast<Mark*>(event);
  stream.items.push_back({.awaited = mark});
  merge(stream.clock, mark.clock);
  stream.clock[stream.index] = stream.items.size();
  return 0;
}

int cudaEventSynchronize(void* event) {
  synchronize(*static_cast<Mark*>(event));
  return 0;
}

int cudaDeviceSynchronize() {
  if (streams.empty()) return 0;
  for (const Stream& stream : streams) synchronize({stream.index, stream.clock});
  std::fprintf(stderr, "stand-in: %d products overlapped a collective, with GPU_MAX_HW_QUEUES=%d\n",
               overlapped_products, setting("GPU_MAX_HW_QUEUES"));
  return 0;
}

HIP_NAME(hipGetErrorString, cudaGetErrorString);
HIP_NAME(hipGetDeviceCount, cudaGetDeviceCount);
HIP_NAME(hipSetDevice, cudaSetDevice);
HIP_NAME(hipMalloc, cudaMalloc);
HIP_NAME(hipFree, cudaFree);
HIP_NAME(hipHostMalloc, cudaHostAlloc);
HIP_NAME(hipHostFree, cudaFreeHost);
HIP_NAME(hipStreamCreateWithFlags, cudaStreamCreateWithFlags);
HIP_NAME(hipStreamDestroy, cudaStreamDestroy);
HIP_NAME(hipMemcpyAsync, cudaMemcpyAsync);
HIP_NAME(hipMemsetAsync, cudaMemsetAsync);
HIP_NAME(hipEventCreateWithFlags, cudaEventCreateWithFlags);
HIP_NAME(hipEventDestroy, cudaEventDestroy);
HIP_NAME(hipEventRecord, cudaEventRecord);
HIP_NAME(hipStreamWaitEvent, cudaStreamWaitEvent);
HIP_NAME(hipEventSynchronize, cudaEventSynchronize);
HIP_NAME(hipDeviceSynchronize, cudaDeviceSynchronize);

}  // extern "C"
}  // namespace stand_in
