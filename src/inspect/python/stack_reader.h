#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "inspect/python/code.h"
#include "inspect/python/threads.h"
#include "inspect/stack_sample.h"

// This header reads a thread's Python stack, without the GIL and without a stop.
namespace paceline::inspect::python {

/// A StackReader reads the stacks of one process, and remembers its code objects and types.
class StackReader {
 public:
  /// Without `reads_variables`, a frame's state is its position alone, which is cheaper.
  StackReader(const Layout& layout, bool reads_variables)
      : layout_(layout), reads_variables_(reads_variables) {}

  /// Walks the stack once. The caller must make sure that the thread did not run meanwhile.
  std::optional<StackSample> read_sleeping(Memory& memory, const Thread& thread);
  /// Walks it several times, and gives the outer frames on which the walks agree. A call that lasts only
  /// microseconds so counts for the line that made it.
  std::optional<StackSample> read_running(Memory& memory, const Thread& thread);

 private:
  /// A Link is a frame as one walk found it.
  struct Link {
    Address frame = 0;
    Address code = 0;
    /// In bytes from the first instruction.
    std::int64_t offset = 0;

    bool operator==(const Link&) const = default;
  };
  /// A Walk has the outermost frame first.
  using Walk = std::vector<Link>;
  /// A Type is what matters of a Python type.
  struct Type {
    bool is_code = false;
    bool is_iterator = false;
    bool has_counter = false;
  };

  /// The outer frames that nearly all walks share, down to the first that has moved.
  static Walk common_part(std::vector<Walk> walks);
  std::optional<Link> link_at(Memory& memory, Address frame) const;
  std::optional<Walk> walk(Memory& memory, const Thread& thread) const;
  bool starts_in_generator(Memory& memory, const Walk& links) const;
  Type type_of(Memory& memory, Address object);
  const Code* code_at(Memory& memory, Address code);
  FrameState state_of(Memory& memory, const Link& link, const Code& code);
  /// The outermost frame comes first. It ends before the first frame that makes no sense.
  StackSample describe(Memory& memory, const Walk& links);

  Layout layout_;
  bool reads_variables_;
  std::unordered_map<Address, Type> types_;
  /// The key is a hash of the object's address and fields, since a freed one's address is used again.
  std::unordered_map<std::uint64_t, Code> codes_;
  std::size_t code_bytes_ = 0;
};

}  // namespace paceline::inspect::python
