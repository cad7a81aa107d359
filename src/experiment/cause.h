#pragma once

#include <string_view>

#include "base/field.h"

namespace paceline {

/// A Cause says why a job failed. `kUnknown` means that it did fail, and nothing says why.
enum class Cause {
  kNone,
  kOutOfMemory,
  kCollectiveTimeout,
  kNetwork,
  kGpuFault,
  kNan,
  kWrongResults,
  kTimeLimit,
  kNodeFailure,
  kUserError,
  kUnknown,
};

/// "none", "out-of-memory", ...
std::string_view name_of(Cause cause);
Cause read_cause(const Field& field);

}  // namespace paceline
