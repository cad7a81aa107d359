#include "inspect/stacks.h"

#include <string_view>

#include "base/lists.h"

namespace paceline::inspect {

std::size_t StackTable::Hash::operator()(const Frame& frame) const {
  const std::hash<std::string> hash;
  return (hash(frame.function) * 31 + hash(frame.file)) * 31 + static_cast<std::size_t>(frame.line);
}

std::size_t StackTable::Hash::operator()(const std::vector<FrameId>& stack) const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(stack.data()), stack.size() * sizeof(FrameId)});
}

FrameId StackTable::frame_id(const Frame& frame) {
  const auto [found, is_new] = frame_ids_.try_emplace(frame, static_cast<FrameId>(frames_.size()));
  if (is_new) frames_.push_back(frame);
  return found->second;
}

StackId StackTable::stack_id(const std::vector<FrameId>& frames) {
  const auto [found, is_new] = stack_ids_.try_emplace(frames, static_cast<StackId>(stacks_.size()));
  if (is_new) stacks_.push_back(frames);
  return found->second;
}

StackId StackTable::stack_id(const std::vector<Frame>& frames) {
  return stack_id(mapped(frames, [&](const Frame& frame) { return frame_id(frame); }));
}

std::vector<Frame> StackTable::frames_of(StackId stack) const {
  return mapped(stacks_[stack], [&](FrameId frame) { return frames_[frame]; });
}

Value to_value(const Frame& frame) {
  return Value::map({{"function", frame.function},
                     {"file", null_if_empty(frame.file)},
                     {"line", frame.line > 0 ? Value(frame.line) : Value()}});
}

}  // namespace paceline::inspect
