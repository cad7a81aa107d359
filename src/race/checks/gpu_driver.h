#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "base/gpu_libraries.h"

namespace paceline::race {

/// A GpuDriver runs node-check's kernels through NVIDIA's driver or the HIP runtime, which mirrors the
/// driver's calls under other names. Unlike `Device`, it needs no CUDA toolkit. Failures throw RunError.
class GpuDriver {
 public:
  /// An address in a GPU's memory.
  using Address = std::uint64_t;
  static constexpr unsigned kBlockThreads = 256;

  /// Only loads the library.
  explicit GpuDriver(Hardware hardware);

  /// Starts the driver, and returns 0 when it sees no GPU.
  int count_gpus() const;
  /// "NVIDIA H100, 0000:9B:00.0"
  std::string describe(int gpu) const;
  /// Makes the GPU this thread's, for the calls below, and returns its module of kernels.
  void* open(int gpu);
  void* find_kernel(void* module, const char* name) const;

  /// The memory lasts as long as the process.
  Address allocate(std::size_t bytes) const;
  void zero(Address address, std::size_t bytes) const;
  void fetch(void* to, Address from, std::size_t bytes) const;
  /// Queues a kernel. All take these four arguments.
  void launch(void* kernel, Address results, Address buffer, unsigned threads, unsigned value) const;
  void synchronize() const;

 private:
  /// Calls the function that the two vendors know by these names.
  template <typename... Arguments>
  void call(const char* nvidia, const char* amd, Arguments... arguments) const;
  void check(int status, const char* name) const;
  int handle_of(int gpu) const;

  bool is_amd_;
  SharedLibrary library_;
  std::deque<std::string> images_;
};

}  // namespace paceline::race
