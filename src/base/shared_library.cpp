#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/errors.h"
#include "base/process.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr double kPythonSeconds = 30;
constexpr int kMostDependencies = 16;

/// Python is asked, since virtual environments, conda and pyenv each have their own rules.
std::vector<fs::path> module_folders() {
  if (!find_program("python3")) return {};
  const Captured answer = run_captured(
      {.arguments = {"python3", "-c", "import sys; print(*sys.path, sep='\\n')"}, .dies_with_parent = true},
      kPythonSeconds);
  std::vector<fs::path> folders;
  for (const std::string_view line : split(answer.out, '\n')) {
    // The working folder is listed as an empty line, and no code should be loaded from there.
    if (line.starts_with('/')) folders.emplace_back(line);
  }
  return folders;
}

/// NVIDIA's wheels have nvidia/PART/lib, AMD's _rocm_sdk_PART/lib, and some of PyTorch's bring their own.
std::vector<fs::path> find_wheel_folders() {
  std::vector<fs::path> folders;
  for (const fs::path& modules : module_folders()) {
    for (const fs::path& part : folder_entries(modules / "nvidia")) folders.push_back(part / "lib");
    for (const fs::path& package : folder_entries(modules)) {
      if (package.filename().string().starts_with("_rocm_sdk_")) folders.push_back(package / "lib");
    }
    folders.push_back(modules / "torch/lib");
  }
  return folders;
}

std::optional<fs::path> find_in_wheels(const std::string& name) {
  static const std::vector<fs::path> folders = find_wheel_folders();
  if (name.find('/') != std::string::npos) return std::nullopt;
  for (const fs::path& folder : folders) {
    std::error_code absent;
    if (fs::is_regular_file(folder / name, absent)) return folder / name;
  }
  return std::nullopt;
}

/// A wheel's library may count on Python to have loaded another wheel's first. The loader's message begins
/// with the name of the one that it misses.
void load_with_dependencies(const fs::path& library) {
  std::vector<fs::path> pending = {library};
  for (int tries = 0; !pending.empty() && tries < 2 * kMostDependencies; ++tries) {
    if (dlopen(pending.back().c_str(), RTLD_LAZY) != nullptr) {
      pending.pop_back();
      continue;
    }
    const std::string reason = dlerror();
    const auto missed = find_in_wheels(reason.substr(0, reason.find(':')));
    if (!missed) return;
    pending.push_back(*missed);
  }
}

}  // namespace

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

std::optional<SharedLibrary> load_from_wheel(const std::string& name, SharedLibrary::Scope scope) {
  const auto path = find_in_wheels(name);
  if (!path) return std::nullopt;
  load_with_dependencies(*path);
  return SharedLibrary({*path}, scope);
}

}  // namespace paceline
