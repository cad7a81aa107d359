#include "base/gpu_libraries.h"

#include <algorithm>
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

struct Candidate {
  std::string name;
  bool is_in_wheel = false;
};

std::vector<Candidate> candidates_for(Hardware hardware, Library library, bool with_wheels) {
  const Names names = names_of(hardware, library);
  std::vector<Candidate> candidates;
  for (const bool is_in_wheel : {false, true}) {
    if (is_in_wheel && !with_wheels) continue;
    for (const std::string& name : names) candidates.push_back({name, is_in_wheel});
  }
  candidates.push_back(
      {(hardware == Hardware::kAmd ? "/opt/rocm/lib/" : "/usr/local/cuda/lib64/") + names.back()});
  return candidates;
}

SharedLibrary load_first(const std::vector<Candidate>& candidates, SharedLibrary::Scope scope,
                         const std::function<void(const SharedLibrary&)>& try_out) {
  std::string first_failure;
  for (const auto& [name, is_in_wheel] : candidates) {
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
  if (!first_failure.empty()) throw RunError(first_failure);
  const fs::path last = candidates.back().name;
  const bool saw_wheels = std::ranges::any_of(candidates, &Candidate::is_in_wheel);
  throw RunError("there is no " + last.stem().string() + " on the library path" +
                 (saw_wheels ? ", in a wheel of the python3 on PATH" : "") + " or in " +
                 last.parent_path().string());
}

/// The answer is kept, since a wheel's runtime that has been loaded answers to the same name.
bool system_has_hip() {
  static const bool has_it = [] {
    try {
      load_first(candidates_for(Hardware::kAmd, Library::kRuntime, false), SharedLibrary::Scope::kLocal, {});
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
  // The collectives are called through the global scope, so that a preloaded tracer sees them.
  const auto scope =
      library == Library::kCollectives ? SharedLibrary::Scope::kGlobal : SharedLibrary::Scope::kLocal;
  // A wheel's RCCL would bring a second HIP runtime, which knows nothing of the first one's streams. NVIDIA's
  // libraries all work through the one driver.
  const bool with_wheels = hardware != Hardware::kAmd || !system_has_hip();
  return load_first(candidates_for(hardware, library, with_wheels), scope, try_out);
}

}  // namespace paceline
