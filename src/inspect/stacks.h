#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/value.h"

// This header keeps call stacks, each once, so that equal stacks have equal numbers.
namespace paceline::inspect {

/// A Frame is one call in a stack.
struct Frame {
  /// Python's plain name of the function, or a native symbol, demangled and without its parameters. A native
  /// frame with no symbol has its offset in the file, as "0x1a2b".
  std::string function;
  /// The source file. A native frame with no line has the path of its program or library instead.
  std::string file;
  /// 0 when unknown.
  int line = 0;
  /// The program or library of a native frame, without its folder. Empty for Python.
  std::string library;

  bool operator==(const Frame&) const = default;
};

using FrameId = std::uint32_t;
using StackId = std::uint32_t;

/// A StackTable numbers frames and stacks from 0, in the order in which it first sees them.
class StackTable {
 public:
  FrameId frame_id(const Frame& frame);
  /// `frames` are innermost first, as in every stack.
  StackId stack_id(const std::vector<FrameId>& frames);
  StackId stack_id(const std::vector<Frame>& frames);

  const std::vector<Frame>& frames() const { return frames_; }
  const std::vector<std::vector<FrameId>>& stacks() const { return stacks_; }
  std::vector<Frame> frames_of(StackId stack) const;

 private:
  struct Hash {
    std::size_t operator()(const Frame& frame) const;
    std::size_t operator()(const std::vector<FrameId>& stack) const;
  };

  std::vector<Frame> frames_;
  std::vector<std::vector<FrameId>> stacks_;
  std::unordered_map<Frame, FrameId, Hash> frame_ids_;
  std::unordered_map<std::vector<FrameId>, StackId, Hash> stack_ids_;
};

/// The `function`, `file` and `line` that scripts get. An unknown file or line is null.
Value to_value(const Frame& frame);

}  // namespace paceline::inspect
