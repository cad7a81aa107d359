#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "recorder/sampling/modules.h"

namespace paceline::recorder {

inline constexpr int kRegisterCount = 32;

/// How to get from one instruction of a function to its caller.
struct FrameRules {
  static constexpr std::int32_t kUnchanged = 0;
  static constexpr std::int32_t kLost = std::numeric_limits<std::int32_t>::max();

  /// The frame's address is this register plus `offset`. Negative when it takes more than that to work out.
  int base = -1;
  std::int64_t offset = 0;
  int return_register = 0;
  /// Where the caller's value of each register is, from the frame's address.
  std::int32_t saved_at[kRegisterCount] = {};
};

/// From DWARF call frame information. Nothing when the tables do not cover `address`.
std::optional<FrameRules> rules_at(const UnwindTables& tables, std::uintptr_t address);

}  // namespace paceline::recorder
