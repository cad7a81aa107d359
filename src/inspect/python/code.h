#pragma once

#include <optional>
#include <string>

#include "inspect/python/layout.h"

// This header reads CPython's code objects, and decodes their tables.
namespace paceline::inspect::python {

/// Code is what never changes in a code object.
struct Code {
  std::string name;
  std::string file;
  int first_line = 0;
  std::string line_table;
  /// Empty before 3.11.
  std::string exception_table;
};

std::optional<Code> read_code(Memory& memory, const Layout& layout, Address code);

/// The line of the instruction at `offset` bytes, which is negative before the first. An instruction with no
/// line of its own gets the one before it.
int line_at(const Code& code, int minor, std::int64_t offset);

/// How many values the innermost `try` or `with` around that instruction keeps on the value stack.
std::uint64_t handler_depth(const Code& code, std::int64_t offset);

}  // namespace paceline::inspect::python
