#pragma once

#include <dlfcn.h>

#include <string>

#include "base/errors.h"

namespace paceline::race {

/// Looks in the global scope and not in one library, so that a preloaded tracer or profiler sees the calls.
template <typename Type>
Type* global_symbol(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (found == nullptr) throw RunError(std::string("the communication library has no ") + name);
  return reinterpret_cast<Type*>(found);
}

}  // namespace paceline::race
