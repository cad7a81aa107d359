#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "inspect/memory.h"

// This header names the processor's registers by DWARF's numbers.
namespace paceline::inspect::native {

#ifdef __aarch64__
inline constexpr bool kIsX86 = false;
inline constexpr std::size_t kRegisterCount = 32;
inline constexpr std::size_t kFramePointer = 29;
inline constexpr std::size_t kReturnAddress = 30;
inline constexpr std::size_t kStackPointer = 31;
inline constexpr std::size_t kCalleeSaved[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
#else
inline constexpr bool kIsX86 = true;
inline constexpr std::size_t kRegisterCount = 17;
inline constexpr std::size_t kFramePointer = 6;
inline constexpr std::size_t kStackPointer = 7;
inline constexpr std::size_t kReturnAddress = 16;
inline constexpr std::size_t kCalleeSaved[] = {3, 6, 12, 13, 14, 15};
#endif

/// Registers has those that are known.
using Registers = std::array<std::optional<Address>, kRegisterCount>;

/// A Snapshot is a thread's registers and stack at one moment, which can be unwound while the thread goes on.
struct Snapshot {
  Address instruction = 0;
  Registers registers;
  CopiedMemory stack;
};

}  // namespace paceline::inspect::native
