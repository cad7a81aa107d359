#pragma once

#include <functional>

#include "base/shared_library.h"

namespace paceline {

/// Hardware says what the ranks compute on.
enum class Hardware { kCpu, kNvidia, kAmd };

/// Library names the kinds of library that each GPU vendor has.
enum class Library { kRuntime, kCollectives, kBlas };

/// Loads one of a GPU vendor's libraries, from the system or else from a pip wheel. `try_out` may refuse one
/// by throwing RunError, and the next release is then tried, since the newest may be too new for the driver.
/// Throws RunError.
SharedLibrary load_library(Hardware hardware, Library library,
                           const std::function<void(const SharedLibrary&)>& try_out = {});

}  // namespace paceline
