#pragma once

#include <optional>
#include <string>
#include <vector>

namespace paceline {

/// A SharedLibrary is a library that is loaded when needed. It is never unloaded, since GPU and MPI libraries
/// leave threads and exit handlers behind.
class SharedLibrary {
 public:
  enum class Scope { kLocal, kGlobal };

  /// Loads the first of `names` that works. Throws RunError with each one's reason.
  explicit SharedLibrary(const std::vector<std::string>& names, Scope scope = Scope::kLocal);

  const std::string& name() const { return name_; }

  /// Null when the library lacks it.
  template <typename Function>
  Function* find(const std::string& symbol) const {
    return reinterpret_cast<Function*>(address(symbol, false));
  }

  /// Throws RunError when the library lacks it.
  template <typename Function>
  Function* require(const std::string& symbol) const {
    return reinterpret_cast<Function*>(address(symbol, true));
  }

 private:
  void* address(const std::string& symbol, bool required) const;

  void* handle_ = nullptr;
  std::string name_;
};

/// Loads the library of this file name from a pip wheel of the `python3` on PATH, if one has it. Wheels keep
/// GPU libraries under site-packages, where the loader never looks. Throws RunError when it does not load.
std::optional<SharedLibrary> load_from_wheel(const std::string& name, SharedLibrary::Scope scope);

}  // namespace paceline
