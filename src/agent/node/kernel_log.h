#pragma once

#include <string>

#include "base/files.h"

namespace paceline::launch {

std::string kernel_log_name(int node);

/// Whether a kernel message is about a GPU or its links, and so may explain a trial's failure.
bool concerns_gpus(std::string_view message);

/// Follows the kernel's log from the moment it is made. Where that is forbidden, it sees nothing.
class KernelLog {
 public:
  KernelLog();
  /// The new messages that concern GPUs, a line each.
  std::string take_messages();

 private:
  Descriptor device_;
};

}  // namespace paceline::launch
