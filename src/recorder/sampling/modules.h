#pragma once

#include <cstdint>

namespace paceline::recorder {

/// Where a loaded program or library keeps its unwinding tables.
struct UnwindTables {
  /// Its .eh_frame_hdr.
  std::uintptr_t index = 0;
  /// The segment that holds them. Nothing outside it is read.
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

/// For the keeper: writes down the libraries that have been loaded since the last call.
void follow_modules();

/// All zero when no library that is still loaded holds `address`. Safe in a signal handler, unlike asking the
/// loader.
UnwindTables tables_for(std::uintptr_t address);

}  // namespace paceline::recorder
