#pragma once

#include <cstdio>
#include <exception>

#include "base/errors.h"

namespace paceline {

/// The body of a `main`: returns what `run` returns, or prints what it throws and returns that error's
/// status.
template <typename Run>
int exit_status_of(Run run) {
  try {
    return run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "paceline: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitCouldNotRun;
  }
}

}  // namespace paceline
