#pragma once

#include <optional>

#include "inspect/native/address_space.h"

// This header holds a running thread for the instant that it takes to copy its registers and stack.
namespace paceline::inspect::native {

/// Interrupted is what came of holding a thread.
struct Interrupted {
  std::optional<Snapshot> snapshot;
  /// The kernel would not let this process trace the thread.
  bool is_refused = false;
  /// The thread stopped, which the kernel counts as a voluntary switch.
  bool has_stopped = false;
};

/// Uses PTRACE_SEIZE and PTRACE_INTERRUPT, and sends no signal, so the thread goes on if this process dies.
/// It never waits for the thread as a parent does, and so takes no exit status.
Interrupted interrupt(int pid, int id, AddressSpace& space);

}  // namespace paceline::inspect::native
