#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "inspect/stacks.h"

// This header holds one reading of a stack, in a form that shows which frames have moved since another.
namespace paceline::inspect {

/// A FrameState has a hash for each part of a frame that stays the same while the frame is in one call. A
/// part that could not be read is 0. The hashes are compared, and never stored.
using FrameState = std::vector<std::uint64_t>;

/// Adds a number, or some bytes, to a hash. The result is never 0.
inline std::uint64_t hashed(std::uint64_t hash, std::uint64_t number) {
  const std::uint64_t product = (hash * 31 + number + 1) * 0x9e3779b97f4a7c15;
  return (product ^ (product >> 29)) | 1;
}
inline std::uint64_t hashed(std::uint64_t hash, std::string_view bytes) {
  return hashed(hash, std::hash<std::string_view>()(bytes));
}

/// A StackSample is a stack, innermost frame first, with a state for each frame. A frame that moved during
/// the reading has an empty state.
struct StackSample {
  std::vector<Frame> frames;
  std::vector<FrameState> states;
};

}  // namespace paceline::inspect
