#pragma once

#include <optional>
#include <string>

#include "base/shared_library.h"

namespace paceline {

/// Loads the library of this file name from a pip wheel of the `python3` on PATH, if one has it. Wheels keep
/// GPU libraries under site-packages, where the loader never looks. Throws RunError when it does not load.
std::optional<SharedLibrary> load_from_wheel(const std::string& name, SharedLibrary::Scope scope);

}  // namespace paceline
