#include "base/gpu_libraries.h"

#include <array>

#include "base/errors.h"
#include "base/files.h"

namespace paceline {
namespace {

using Names = std::vector<std::string>;

/// Newest first. The last has no version.
Names names_of(Hardware hardware, Library library) {
  const std::array nvidia = {Names{"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0", "libcudart.so"},
                             Names{"libnccl.so.2", "libnccl.so"},
                             Names{"libcublas.so.13", "libcublas.so.12", "libcublas.so.11", "libcublas.so"}};
  const std::array amd = {Names{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"},
                          Names{"librccl.so.1", "librccl.so"},
                          Names{"librocblas.so.5", "librocblas.so.4", "librocblas.so.3", "librocblas.so"}};
  return (hardware == Hardware::kAmd ? amd : nvidia)[static_cast<std::size_t>(library)];
}

/// Tries the library path, then the wheels, and then the vendor's usual folder.
SharedLibrary load_first(Hardware hardware, Library library, bool with_wheels,
                         const std::function<void(const SharedLibrary&)>& try_out) {
  // The collectives are called through the global scope, so that a preloaded tracer sees them.
  const auto scope =
      library == Library::kCollectives ? SharedLibrary::Scope::kGlobal : SharedLibrary::Scope::kLocal;
  const Names names = names_of(hardware, library);
  const fs::path usual =
      fs::path(hardware == Hardware::kAmd ? "/opt/rocm/lib" : "/usr/local/cuda/lib64") / names.back();
  const std::pair<Names, bool> places[] = {
      {names, false}, {with_wheels ? names : Names{}, true}, {Names{usual.string()}, false}};
  std::string first_failure;
  for (const auto& [candidates, is_in_wheel] : places) {
    for (const std::string& name : candidates) {
      try {
        const std::optional<SharedLibrary> found =
            is_in_wheel ? load_from_wheel(name, scope) : SharedLibrary({name}, scope);
        if (found && try_out) try_out(*found);
        if (found) return *found;
      } catch (const RunError& error) {
        const std::string failure = error.what();
        const bool is_absent = failure.find(" " + name + ": cannot open shared object") != std::string::npos;
        if (!is_absent && first_failure.empty()) first_failure = failure;
      }
    }
  }
  if (!first_failure.empty()) throw RunError(first_failure);
  throw RunError("there is no " + usual.stem().string() + " on the library path" +
                 (with_wheels ? ", in a wheel of the python3 on PATH" : "") + " or in " +
                 usual.parent_path().string());
}

/// The answer is kept, since a wheel's runtime that has been loaded answers to the same name.
bool system_has_hip() {
  static const bool has_it = [] {
    try {
      load_first(Hardware::kAmd, Library::kRuntime, false, {});
      return true;
    } catch (const RunError&) {
      return false;
    }
  }();
  return has_it;
}

}  // namespace

SharedLibrary load_library(Hardware hardware, Library library,
                           const std::function<void(const SharedLibrary&)>& try_out) {
  // A wheel's RCCL would bring a second HIP runtime, which knows nothing of the first one's streams. NVIDIA's
  // libraries all work through the one driver.
  const bool with_wheels = hardware != Hardware::kAmd || !system_has_hip();
  return load_first(hardware, library, with_wheels, try_out);
}

}  // namespace paceline
