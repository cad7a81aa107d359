#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "inspect/look.h"
#include "inspect/native/address_space.h"
#include "inspect/python/stack_reader.h"
#include "inspect/thread_status.h"

// This header reads the stacks of one process. All of it may wait for as long as that process is stuck.
namespace paceline::inspect {

/// A StackRequest says which stacks of a thread are wanted.
struct StackRequest {
  ThreadStatus status;
  bool wants_python = false;
  bool wants_native = false;
  /// The thread may be held for an instant if it is running.
  bool may_interrupt = false;
};

/// A StackReading is a stack, which has no frames if the thread has none of that kind.
struct StackReading {
  StackSample sample;
  /// If the thread slept through the reading, this is its `run_mark`, and the stack holds until that changes.
  std::string valid_for;
  bool holds_gil = false;
};

/// A ThreadReading lacks a stack that was not wanted, or could not be read this time.
struct ThreadReading {
  int id = 0;
  std::optional<StackReading> python;
  std::optional<StackReading> native;
  bool was_interrupted = false;
  /// Why there is no native stack, if the reason may last.
  std::string note;
};

/// A ProcessReading answers some requests.
struct ProcessReading {
  std::vector<ThreadReading> threads;
  /// Why the process, or its Python, cannot be read.
  std::string note;
};

/// A ProcessReader serves a process until that executes another program.
class ProcessReader {
 public:
  /// `living_id` is one of its threads that has not ended.
  ProcessReader(int pid, int living_id, Purpose purpose, std::shared_ptr<native::Binaries> binaries);

  /// `inner_ids` are those of all threads, the main one first. A profile reads no native stacks beside
  /// Python's.
  ProcessReading read(const std::vector<StackRequest>& requests, const std::vector<int>& inner_ids);

 private:
  void refresh();
  bool has_slept_since(const ThreadStatus& before) const;
  std::optional<StackReading> read_python(const ThreadStatus& status, const std::vector<int>& inner_ids);
  void read_native(const StackRequest& request, ThreadReading& reading);

  int pid_;
  int living_id_;
  Purpose purpose_;
  ProcessMemory memory_;
  native::AddressSpace space_;
  double refreshed_at_ = 0;
  /// The mappings were read during this call of `read`.
  bool is_fresh_ = false;
  python::FoundRuntime found_;
  std::optional<python::StackReader> python_;
  /// CPython's threads, as they were during this call of `read`.
  std::optional<std::map<int, python::Thread>> python_threads_;
};

}  // namespace paceline::inspect
