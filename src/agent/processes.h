#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process_table.h"

// This header finds the processes that belong to a job, and watches for signals.
namespace paceline::agent {

/// Bytes that these processes have read and written so far.
std::uint64_t transferred_bytes(const std::vector<pid_t>& processes);

/// Kills this user's processes that belong to the job, for when its agent died before it could.
void kill_strays(const std::string& job_id);

/// From now on no signal that can be caught ends this process or its forks, or counts as a request to end.
void disregard_signals();

/// While a SignalWatch lives, a child's end and the signals that ask a process to end make a descriptor
/// readable, and do nothing else.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  int descriptor() const { return descriptor_.get(); }
  /// Takes all signals that have come. Returns one that asks this process to end, or 0.
  int take_request_to_end();
  /// Takes all signals that have come, and says whether any so far has asked this process to end.
  bool was_asked_to_end() { return was_asked_ |= take_request_to_end() != 0; }

 private:
  sigset_t before_{};
  Descriptor descriptor_;
  bool was_asked_ = false;
};

}  // namespace paceline::agent
