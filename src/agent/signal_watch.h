#pragma once

#include <csignal>

#include "base/files.h"

namespace paceline::launch {

/// While it lives, a child's end and the signals that ask a process to end make a descriptor readable, and do
/// nothing else.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  int descriptor() const { return descriptor_.get(); }
  /// Takes all signals that have come. Returns one that asks this process to end, or 0.
  int take_request_to_end();

 private:
  sigset_t before_{};
  Descriptor descriptor_;
};

}  // namespace paceline::launch
