// The CUDA runtime, for libnccl and for the program alike. Device memory is the host's.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "devices.h"
#include "redirect.h"
#include "streams.h"

using namespace pretend;

namespace {

constexpr int kOutOfMemory = 2;
constexpr int kInvalidDevice = 101;
constexpr int kNotReady = 600;
constexpr int kNotSupported = 801;

template <typename T>
int answer(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
  return 0;
}

/// The real runtime spins too, and the tracer tells a host that waits for its GPU by that.
int spin_until(const std::function<bool()>& is_done) {
  while (!is_done()) std::this_thread::yield();
  return 0;
}

int unsupported() { return kNotSupported; }

/// NCCL frees or reuses the source of a small copy at once, which the real runtime allows for pageable
/// memory.
int soon(void* stream, const std::function<void()>& work) {
  Stream& own = stream_of(stream);
  is_idle(own) && capture_of(own) == nullptr ? work() : enqueue(own, work);
  return 0;
}

}  // namespace

extern "C" {

// Devices

int cudaDriverGetVersion(int* version) { return answer(version, 13000); }
int cudaRuntimeGetVersion(int* version) { return answer(version, 12090); }
int cudaGetDeviceCount(int* count) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return answer(count, visible != nullptr && std::strcmp(visible, "0") == 0 ? 1 : kDevices);
}
int cudaGetDevice(int* device) { return answer(device, current_device); }
int cudaSetDevice(int device) {
  return device >= 0 && device < kDevices ? answer(&current_device, device) : kInvalidDevice;
}
int cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 0); }
int cudaGetLastError() { return 0; }
const char* cudaGetErrorString(int) { return "the pretend GPU cannot do this"; }

int cudaDeviceGetPCIBusId(char* text, int size, int device) {
  write_bus_id(text, size, device);
  return 0;
}

int cudaDeviceGetAttribute(int* value, int attribute, int) {
  enum { kMultiprocessors = 16, kMajorVersion = 75, kMinorVersion = 76, kMostSharedMemory = 97 };
  switch (attribute) {
    case kMultiprocessors:
      return answer(value, 132);
    case kMajorVersion:
      return answer(value, kMajor);
    case kMinorVersion:
      return answer(value, kMinor);
    case kMostSharedMemory:
      return answer(value, 227 * 1024);
    default:
      return answer(value, 0);
  }
}

struct Properties {
  char name[256];
  char identities[32];
  std::size_t memory;
};

int cudaGetDeviceProperties(Properties* properties, int) {
  *properties = {.memory = kMemoryBytes};
  std::strcpy(properties->name, kDeviceName);
  return 0;
}
int cudaGetDeviceProperties_v2(Properties* properties, int device) {
  return cudaGetDeviceProperties(properties, device);
}

int cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long, int* status) {
  void* own = own_function(name);
  *function = own != nullptr ? own : reinterpret_cast<void*>(unsupported);
  // CUDA 11 has no last argument.
  return is_nccl_2_27() ? 0 : answer(status, 0);
}

int cudaGetFuncBySymbol(void** function, void* symbol) { return answer(function, symbol); }

// Memory

int cudaMalloc(void** block, std::size_t size) {
  return posix_memalign(block, 4096, size) == 0 ? 0 : kOutOfMemory;
}
int cudaHostAlloc(void** block, std::size_t size, unsigned) { return cudaMalloc(block, size); }
int cudaMallocAsync(void** block, std::size_t size, void*) { return cudaMalloc(block, size); }
int cudaFree(void* block) {
  std::free(block);
  return 0;
}
int cudaFreeHost(void* block) { return cudaFree(block); }
int cudaHostGetDevicePointer(void** on_device, void* block, unsigned) { return answer(on_device, block); }

int cudaMemcpyAsync(void* to, const void* from, std::size_t size, int, void* stream) {
  return soon(stream, [=] { std::memmove(to, from, size); });
}
int cudaMemsetAsync(void* to, int value, std::size_t size, void* stream) {
  return soon(stream, [=] { std::memset(to, value, size); });
}
int cudaMemcpy(void* to, const void* from, std::size_t size, int) {
  std::memmove(to, from, size);
  return 0;
}
int cudaMemset(void* to, int value, std::size_t size) {
  std::memset(to, value, size);
  return 0;
}

// Streams and events. Neither is ever freed, since queued work and graphs may still refer to them.

int cudaStreamCreateWithFlags(Stream** stream, unsigned) { return answer(stream, new Stream); }
int cudaStreamDestroy(void*) { return 0; }
int cudaStreamQuery(void* stream) { return is_idle(stream_of(stream)) ? 0 : kNotReady; }
int cudaStreamSynchronize(void* stream) {
  return spin_until([&] { return is_idle(stream_of(stream)); });
}
int cudaDeviceSynchronize() { return spin_until(are_all_idle); }
int cudaLaunchHostFunc(void* stream, void (*function)(void*), void* argument) {
  enqueue(stream_of(stream), [=] { function(argument); });
  return 0;
}

int cudaEventCreate(Event** event) { return answer(event, new Event); }
int cudaEventCreateWithFlags(Event** event, unsigned) { return cudaEventCreate(event); }
int cudaEventDestroy(Event*) { return 0; }
int cudaEventQuery(Event* event) { return is_reached(*event) ? 0 : kNotReady; }
int cudaEventRecord(Event* event, void* stream) {
  record(*event, stream_of(stream));
  return 0;
}
int cudaEventSynchronize(Event* event) {
  return spin_until([&] { return is_reached(*event); });
}
int cudaEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  if (start->mark == nullptr || end->mark == nullptr || !is_reached(*start) || !is_reached(*end))
    return kNotReady;
  return answer(milliseconds,
                std::chrono::duration<float, std::milli>(end->mark->time - start->mark->time).count());
}
int cudaStreamWaitEvent(void* stream, Event* event, unsigned flags) {
  wait_for(*event, stream_of(stream), flags != 0);
  return 0;
}

// Graphs

int cudaStreamBeginCapture(void* stream, int) {
  static std::atomic<std::uint64_t> graphs = 0;
  return answer(&stream_of(stream).graph, new Graph{++graphs});
}
int cudaStreamEndCapture(void* stream, Graph** graph) {
  stream_of(stream).graph->is_capturing = false;
  return answer(graph, stream_of(stream).graph);
}
int cudaStreamIsCapturing(void* stream, int* status) {
  return answer(status, capture_of(stream_of(stream)) != nullptr ? 1 : 0);
}
/// A graph is one line of steps, so it reports no dependencies for NCCL to join.
int cudaStreamGetCaptureInfo_v2(void* stream, int* status, std::uint64_t* id, Graph** graph, void**,
                                std::size_t* dependencies) {
  Graph* capture = capture_of(stream_of(stream));
  answer(id, capture != nullptr ? capture->id : 0);
  answer(graph, capture);
  answer(dependencies, 0);
  return cudaStreamIsCapturing(stream, status);
}
int cudaGraphAddEventRecordNode(void** node, Graph* graph, const void*, std::size_t, Event* event) {
  graph->steps.emplace_back([event](Stream& replaying) { record(*event, replaying); });
  return answer(node, event);
}

/// NCCL learns through this that a graph is gone, and will not end a communicator before.
int cudaUserObjectCreate(void** object, void* argument, void (*destructor)(void*), unsigned, unsigned) {
  return answer(object, new std::function<void()>([=] { destructor(argument); }));
}
int cudaGraphRetainUserObject(Graph* graph, std::function<void()>* object, unsigned, unsigned) {
  graph->destructors.push_back(*object);
  return 0;
}

int cudaGraphInstantiateWithFlags(Graph** runnable, Graph* graph, unsigned long long) {
  ++graph->owners;
  return answer(runnable, graph);
}
int cudaGraphLaunch(Graph* graph, void* stream) {
  for (const auto& step : graph->steps) step(stream_of(stream));
  return 0;
}
int cudaGraphDestroy(Graph* graph) {
  if (--graph->owners > 0) return 0;
  for (const auto& destructor : graph->destructors) destructor();
  return 0;
}
int cudaGraphExecDestroy(Graph* graph) { return cudaGraphDestroy(graph); }

}  // extern "C"
