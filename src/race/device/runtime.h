#pragma once

#include <optional>
#include <string>

#include "base/errors.h"
#include "base/shared_library.h"
#include "race/plan.h"

namespace paceline::race {

/// CUDA's runtime or HIP's, which mirrors it, constants included, under another prefix.
struct Runtime {
  Hardware hardware;
  SharedLibrary library;
  std::string prefix;
  int gpus = 0;
};

/// The first runtime that shows a GPU. Nothing when one works but shows none. Throws RunError, with each
/// vendor's reason.
std::optional<Runtime> find_runtime();

/// A function of the runtime that throws when it fails.
template <typename... Arguments>
class Call {
 public:
  Call(const Runtime& runtime, const std::string& name)
      : unchecked(runtime.library.require<int(Arguments...)>(runtime.prefix + name)),
        name_(runtime.prefix + name),
        explain_(runtime.library.require<const char*(int)>(runtime.prefix + "GetErrorString")) {}

  void operator()(Arguments... arguments) const { check(unchecked(arguments...)); }
  void check(int status) const {
    if (status != 0) throw RunError(name_ + ": " + explain_(status));
  }

  int (*unchecked)(Arguments...);

 private:
  std::string name_;
  const char* (*explain_)(int);
};

}  // namespace paceline::race
