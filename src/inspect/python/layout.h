#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "inspect/memory.h"

// This header says where each version of CPython keeps what a stack is made of.
namespace paceline::inspect::python {

/// A Layout has the offsets of fields, in bytes, in a 64-bit release build with the GIL. A field that a
/// version lacks has 0.
struct Layout {
  /// 12 for CPython 3.12.
  int minor = 0;
  Address first_interpreter = 0;
  Address next_interpreter = 0;
  Address first_thread = 0;
  /// The GIL's fields are in the runtime up to 3.11, behind this pointer of the interpreter in 3.12, and in
  /// the interpreter from then on.
  Address gil_pointer = 0;
  Address gil_holder = 0;
  Address gil_locked = 0;

  Address next_thread = 8;
  Address pthread = 0;
  Address kernel_id = 0;
  Address newest_frame = 0;
  /// In 3.11 and 3.12, `newest_frame` leads to a structure that has the frame at this offset.
  std::optional<Address> frame_within;

  Address caller = 0;
  Address code = 0;
  Address position = 0;
  Address owner = 0;
  Address slots = 0;
  /// Up to 3.10, a frame has the address of its value stack, and a count that its `try` and `with` blocks
  /// follow.
  Address value_stack = 0;
  Address block_count = 0;

  Address flags = 48;
  Address file = 112;
  Address name = 120;
  Address line_table = 136;
  Address first_line = 68;
  Address stack_size = 64;
  Address local_count = 72;
  Address exception_table = 40;
  Address instructions = 0;

  Address ascii_text = 40;
};

/// These offsets are the same in every known version.
inline constexpr Address kObjectType = 8;
inline constexpr Address kObjectSize = 16;

/// Nothing for an unknown version. From 3.13 the offsets are those that `runtime` declares.
std::optional<Layout> layout_of(int minor, Memory& memory, Address runtime);

/// A Runtime is the CPython of one process.
struct Runtime {
  Address address = 0;
  Layout layout;
};

/// FoundRuntime has a runtime, or a note on why the process's Python cannot be read, or neither.
struct FoundRuntime {
  std::optional<Runtime> runtime;
  std::string note;
};

/// `symbol` gives the address of a symbol that the program or its libpython defines.
FoundRuntime find_runtime(Memory& memory, const std::function<std::optional<Address>(const char*)>& symbol);

}  // namespace paceline::inspect::python
