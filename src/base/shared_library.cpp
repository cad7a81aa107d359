#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/errors.h"
#include "base/text.h"

namespace paceline {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, Scope scope) {
  std::vector<std::string> reasons;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_LAZY | (scope == Scope::kGlobal ? RTLD_GLOBAL : RTLD_LOCAL));
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
    reasons.emplace_back(dlerror());
  }
  throw RunError("cannot load a library: " + join(reasons, "; "));
}

void* SharedLibrary::address(const std::string& symbol, bool required) const {
  void* found = dlsym(handle_, symbol.c_str());
  if (found == nullptr && required) throw RunError(name_ + " has no function " + symbol);
  return found;
}

}  // namespace paceline
