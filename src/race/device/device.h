#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/errors.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "race/schedule.h"

// This header has the devices that race's work runs on, and the GPU runtimes behind them.
namespace paceline::race {

/// Stream names a device's queues: for compute, host-to-device copies, collectives and checks.
enum class Stream { kMain, kCopy, kExchange, kCheck };
inline constexpr std::size_t kStreams = 4;

/// Memory says where a buffer lies: on the device, or on the host with or without pinning.
enum class Memory { kDevice, kPinned, kPageable };

/// A point in a stream's work.
using Event = std::shared_ptr<void>;

/// Device is a GPU, or threads that act as one. Work on a stream runs in order, some time after the call, and
/// streams are ordered only by events. One thread queues the work; any thread may `synchronize`. Failures are
/// thrown, at the latest by `synchronize`.
class Device {
 public:
  virtual ~Device() = default;

  virtual Hardware hardware() const = 0;
  /// The memory lives as long as the device.
  virtual std::byte* allocate(std::size_t bytes, Memory memory) = 0;

  virtual void copy(Stream stream, void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(Stream stream, void* to, std::byte value, std::size_t bytes) = 0;
  /// On the main stream.
  virtual void multiply(Dtype dtype, const Product& product) = 0;
  /// Has a library do its work in the stream's order. On a GPU `call` runs at once and is given the stream's
  /// handle; on a CPU it runs when its turn comes.
  virtual void launch(Stream stream, std::function<void(void* handle)> call) = 0;

  virtual Event record(Stream stream) = 0;
  virtual void wait(Stream stream, const Event& event) = 0;
  virtual void synchronize(const Event& event) = 0;
};

/// `sharers` ranks use this machine's memory.
std::unique_ptr<Device> open_cpu(int sharers);

/// Whether a GPU's kernel driver is present. Loads nothing.
bool has_gpu_driver();
/// The GPUs that the node's agent counted for this job, or 0 without an agent.
std::int64_t gpus_shown(const Environment& environment);
/// Whether it is worth looking for a GPU's libraries, which may mean starting Python.
bool may_have_gpus(const Environment& environment);
/// Null when the driver works but shows no GPU. Throws RunError, with each vendor's reason.
std::unique_ptr<Device> open_gpu(int local_rank, bool with_blas);

/// Runtime is CUDA's runtime or HIP's, which mirrors it, constants included, under another prefix.
struct Runtime {
  Hardware hardware;
  SharedLibrary library;
  std::string prefix;
  int gpus = 0;
};

/// The first runtime that shows a GPU. Nothing when one works but shows none. Throws RunError, with each
/// vendor's reason.
std::optional<Runtime> find_runtime();

/// Call is a function of the runtime that throws when it fails.
template <typename... Arguments>
class Call {
 public:
  Call(const Runtime& runtime, const std::string& name)
      : unchecked(runtime.library.require<int(Arguments...)>(runtime.prefix + name)),
        name_(runtime.prefix + name),
        explain_(runtime.library.require<const char*(int)>(runtime.prefix + "GetErrorString")) {}

  void operator()(Arguments... arguments) const { check(unchecked(arguments...)); }
  void check(int status) const {
    if (status != 0) throw RunError(name_ + ": " + explain_(status));
  }

  int (*unchecked)(Arguments...);

 private:
  std::string name_;
  const char* (*explain_)(int);
};

}  // namespace paceline::race
