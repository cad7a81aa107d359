#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "inspect/memory.h"

// This header reads what /proc says of a thread. None of it disturbs the thread or needs its mmap lock.
namespace paceline::inspect {

/// BlockedAt says where a thread that is not running has entered the kernel.
struct BlockedAt {
  /// -1 for a thread that was stopped in its own code, or waits for a page.
  int system_call = -1;
  Address stack_pointer = 0;
  Address instruction = 0;
};

/// ThreadStatus is the kernel's account of a thread at one moment.
struct ThreadStatus {
  int id = 0;
  /// The id in the thread's own pid namespace.
  int inner_id = 0;
  std::string name;
  char state = 'R';
  std::int64_t cpu_nanoseconds = 0;
  std::int64_t voluntary_switches = 0;
  bool is_traced = false;
  /// It changes whenever the thread has run.
  std::string run_mark;
  /// It tells this process from a later one with the same pid.
  std::string start_time;
  /// It changes when the process executes another program.
  std::string program_mark;
  /// Nothing while it runs, and without the right to read the process.
  std::optional<BlockedAt> blocked;

  bool is_running() const { return state == 'R'; }
  bool has_ended() const { return state == 'Z' || state == 'X'; }
  /// Whether it has not run since `earlier`.
  bool has_slept_since(const ThreadStatus& earlier) const {
    return !is_running() && !earlier.is_running() && run_mark == earlier.run_mark;
  }
};

/// The main thread comes first.
std::vector<int> thread_ids(int pid);

/// Nothing when the thread is gone. With `earlier`, a thread that has not run since costs one small file.
std::optional<ThreadStatus> read_thread_status(int pid, int id, const ThreadStatus* earlier = nullptr);

/// "futex", or "system call 335" for one in which threads seldom wait.
std::string system_call_name(int number);

/// Interruption says what a stop by ptrace does to a system call that has just begun to wait.
enum class Interruption : std::uint8_t {
  /// The kernel resumes the call, or it can be started again.
  kHarmless,
  /// The call can be started again, unless it has already moved some of its bytes.
  kMayShorten,
  kUnknown,
};
Interruption interruption_of(int system_call);

}  // namespace paceline::inspect
