#include "profiler.h"

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <utility>

// The layouts are declared here a second time, apart from the recorder's, so that a slip in one shows.
namespace stand_in {
namespace {

enum Type {
  kGroup = 1,
  kColl = 2,
  kP2p = 4,
  kProxyOp = 8,
  kProxyStep = 16,
  kKernelCh = 64,
  kGroupApi = 256,
  kCollApi = 512,
  kP2pApi = 1024
};

struct Named {
  const char* name;
  std::uint64_t hash;
};
struct Coll {
  std::uint64_t sequence;
  const char* function;
  const void* send;
  void* receive;
  std::size_t count;
  int root;
  const char* type;
  std::uint8_t channels;
  std::uint8_t warps;
  const char* algorithm;
  const char* protocol;
};
static_assert(24 + sizeof(Coll) == 104 && 24 + sizeof(Named) + sizeof(Coll) == 120);
struct P2p {
  const char* function;
  void* buffer;
  const char* type;
  std::size_t count;
  int peer;
  std::uint8_t channels;
};
struct ProxyOp {
  int pid;
  std::uint8_t channel;
  int peer;
  int steps;
  int chunk;
  int sends;
};
struct KernelCh {
  std::uint8_t channel;
  std::uint64_t timer;
};
struct CollApi {
  const char* function;
  std::size_t count;
  const char* type;
  int root;
  void* stream;
  bool captured;
};
struct P2pApi {
  const char* function;
  std::size_t count;
  const char* type;
  void* stream;
  bool captured;
};

constexpr const char* kTypeNames[] = {"ncclInt8",    "Unknown",      "ncclInt32",      "ncclUint32",
                                      "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
                                      "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

int mask = 0;

int setting(const char* name, int otherwise) {
  return std::getenv(name) != nullptr ? std::atoi(std::getenv(name)) : otherwise;
}

bool is_message(const Task& task) {
  return std::strcmp(task.function, "Send") == 0 || std::strcmp(task.function, "Recv") == 0;
}

std::uint64_t gpu_nanoseconds() {
  const bool is_amd = setting("STAND_IN_TICK_NS", 1) != 1;
  const std::chrono::nanoseconds now = is_amd ? std::chrono::steady_clock::now().time_since_epoch()
                                              : std::chrono::system_clock::now().time_since_epoch();
  // A GPU's clock is not the host's.
  return now.count() / 1000 * 1000 + 7'000'000'000;
}

}  // namespace

struct Profiler::Functions {
  const char* name;
  void* init;
  int (*start)(void*, void**, void*);
  int (*stop)(void*);
  int (*state)(void*, int, void*);
  int (*finalize)(void*);
};

Profiler::Profiler(std::uint64_t hash, int ranks, int rank) : hash_(hash), ranks_(ranks), rank_(rank) {
  const char* path = std::getenv("NCCL_PROFILER_PLUGIN");
  version_ = setting("STAND_IN_PROFILER", 0);
  library_ = path != nullptr && version_ != 0 ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library_ == nullptr) return;
  functions_ =
      static_cast<const Functions*>(dlsym(library_, ("ncclProfiler_v" + std::to_string(version_)).c_str()));
  using Word = std::uint64_t;
  void* init = functions_->init;
  int result = 0;
  if (version_ == 3) result = reinterpret_cast<int (*)(void**, int*)>(init)(&context_, &mask);
  if (version_ == 4)
    result = reinterpret_cast<int (*)(void**, int*, const char*, Word, int, int, int, void*)>(init)(
        &context_, &mask, "named", hash, 1, ranks, rank, nullptr);
  if (version_ == 5)
    result = reinterpret_cast<int (*)(void**, Word, int*, const char*, int, int, int, void*)>(init)(
        &context_, hash, &mask, "named", 1, ranks, rank, nullptr);
  if (result != 0) std::abort();
  proxy_ = std::thread([this] { serve(); });
}

Profiler::~Profiler() {
  if (library_ == nullptr) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  proxy_.join();
  if (context_ != nullptr) functions_->finalize(context_);
  dlclose(library_);
}

void* Profiler::start(int type, void* parent, const void* fields, std::size_t size) {
  // What a version does not define is left as litter.
  alignas(8) unsigned char event[128];
  std::memset(event, 0xa5, sizeof(event));
  const std::uint64_t wide = type;
  std::memcpy(event, &wide, version_ >= 5 ? 8 : 1);
  std::memcpy(event + 8, static_cast<const void*>(&parent), 8);
  const int rank = type == kColl || type == kP2p || type == kProxyOp ? rank_ : 0;
  std::memcpy(event + 16, &rank, 4);
  const Named named = {"named", hash_};
  const bool is_named = version_ == 3 && (type == kColl || type == kP2p);
  if (is_named) std::memcpy(event + 24, &named, sizeof(named));
  if (size > 0) std::memcpy(event + 24 + (is_named ? sizeof(named) : 0), fields, size);
  void* handle = nullptr;
  functions_->start(context_, &handle, event);
  return handle;
}

void* Profiler::announce(const Task& task) {
  if (library_ == nullptr || version_ < 5 || mask == 0) return nullptr;
  const CollApi collective = {task.function, task.count, kTypeNames[task.type], task.peer, nullptr, false};
  const P2pApi message = {task.function, task.count, kTypeNames[task.type], nullptr, false};
  void* group = start(kGroupApi, nullptr, nullptr, 0);
  void* call = is_message(task) ? start(kP2pApi, group, &message, sizeof(message))
                                : start(kCollApi, group, &collective, sizeof(collective));
  for (void* handle : {call, group}) {
    if (handle != nullptr) functions_->stop(handle);
  }
  return call;
}

void Profiler::launch(const Task& task) {
  if (library_ == nullptr || mask == 0 || ranks_ == 1) return;
  void* group = start(kGroup, nullptr, nullptr, 0);
  if (group == nullptr) return;
  const Coll collective = {sequences_[task.function]++,
                           task.function,
                           nullptr,
                           nullptr,
                           task.count,
                           task.peer,
                           kTypeNames[task.type],
                           2,
                           8,
                           "RING",
                           "SIMPLE"};
  const P2p message = {task.function, nullptr, kTypeNames[task.type], task.count, task.peer, 2};
  void* parent = version_ >= 5 ? task.call : group;
  void* operation = is_message(task) ? start(kP2p, parent, &message, sizeof(message))
                                     : start(kColl, parent, &collective, sizeof(collective));
  // It is stopped once it is queued, before any of its children has begun.
  if (operation != nullptr) functions_->stop(operation);
  functions_->stop(group);
  const std::scoped_lock lock(mutex_);
  queue_.emplace_back(operation, mask);
  changed_.notify_all();
}

void Profiler::wait_until_idle() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return queue_.empty(); });
}

void Profiler::serve() {
  for (int number = 0;; ++number) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const auto [operation, events] = queue_.front();
    lock.unlock();
    if ((events & kKernelCh) != 0) run_kernels(operation, number >= setting("STAND_IN_STALE", INT_MAX));
    if ((events & kProxyOp) != 0) run_transfers(operation);
    lock.lock();
    queue_.pop_front();
    changed_.notify_all();
  }
}

void Profiler::run_kernels(void* operation, bool is_stale) {
  const std::uint64_t tick = setting("STAND_IN_TICK_NS", 1);
  const std::uint64_t before = std::exchange(last_begin_, gpu_nanoseconds());
  const std::uint64_t begin = is_stale ? before : last_begin_;
  void* handles[2];
  for (std::uint8_t channel = 0; channel < 2; ++channel) {
    const KernelCh fields = {channel, (begin + channel * std::uint64_t{100'000}) / tick};
    handles[channel] = start(kKernelCh, operation, &fields, sizeof(fields));
  }
  usleep(3000);
  const auto end = [&](int channel, std::uint64_t time) {
    std::uint64_t timer = time / tick;
    if (handles[channel] == nullptr) return;
    functions_->state(handles[channel], 22, &timer);
    functions_->stop(handles[channel]);
  };
  std::thread(end, 1, begin + 700'000).join();
  end(0, begin + 400'000);
}

void Profiler::run_transfers(void* operation) {
  // The second is another process's, as with PXN: its parent is no handle of this one's.
  for (const int pid : {getpid(), getpid() + 1}) {
    const ProxyOp fields = {pid, 1, (rank_ + 1) % ranks_, 2, 4096, 1};
    void* transfer = start(kProxyOp, operation, &fields, sizeof(fields));
    if (transfer != nullptr) functions_->state(transfer, version_ == 3 ? 0 : 19, nullptr);
    for (int number = 0; number < 2 && (mask & kProxyStep) != 0; ++number) {
      void* step = start(kProxyStep, transfer, &number, sizeof(number));
      if (step == nullptr) continue;
      for (const int state : {8, 20, 9}) {
        std::size_t size = state == 9 ? 1000 + number : 1;
        functions_->state(step, state, version_ == 3 ? nullptr : &size);
      }
      functions_->stop(step);
    }
    if (transfer != nullptr) functions_->stop(transfer);
  }
}

}  // namespace stand_in
