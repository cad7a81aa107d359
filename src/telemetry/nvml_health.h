#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/shared_library.h"
#include "inspect/hardware/health.h"

namespace paceline::trace::telemetry {

/// An NvmlHealth adds to a reading of NVIDIA's GPUs what only their library tells: throttling, Xids, ECC
/// counts, remapped rows and power limits. It asks nothing about a GPU that the job does not use.
class NvmlHealth {
 public:
  NvmlHealth();

  void add_to(inspect::Health& reading, bool is_full);

 private:
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const;
  /// Returns whether the status is success. Otherwise `what` is unread, or the GPU is lost.
  bool succeeded(int status, const char* what, inspect::Device& gpu, inspect::Health& reading) const;
  std::string describe(int status) const;

  void* handle_of(inspect::Device& gpu, inspect::Health& reading);
  void read_throttling(void* handle, inspect::Device& gpu, inspect::Health& reading) const;
  void read_memory(void* handle, inspect::Device& gpu, inspect::Health& reading) const;
  void read_xids(inspect::Health& reading);

  std::optional<SharedLibrary> library_;
  /// Why there is no library.
  std::string problem_;
  void* events_ = nullptr;
  /// By the GPU's address.
  std::map<std::string, void*> handles_;
};

}  // namespace paceline::trace::telemetry
