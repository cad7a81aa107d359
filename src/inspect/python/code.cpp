#include "inspect/python/code.h"

#include <climits>

#include "base/unicode.h"

namespace paceline::inspect::python {
namespace {

constexpr Address kStringFlags = 32;
constexpr Address kBytesContent = 32;
constexpr std::size_t kLongestText = 4096;
constexpr std::size_t kLongestTable = kMebibyte;

void append_utf8(std::string& text, std::uint32_t character) {
  const int more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  constexpr std::uint32_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[more] | character >> (6 * more));
  for (int rest = more - 1; rest >= 0; --rest)
    text += static_cast<char>(0x80 | (character >> (6 * rest) & 0x3f));
}

std::optional<std::string> read_text(Memory& memory, const Layout& layout, Address string) {
  const auto length = memory.number(string + kObjectSize);
  const auto flags = memory.number<std::uint8_t>(string + kStringFlags);
  if (!length || !flags) return std::nullopt;
  const std::size_t width = *flags >> 2 & 7;
  if (width != 1 && width != 2 && width != 4) return std::nullopt;
  const bool is_compact = (*flags & 0x20) != 0;
  const bool is_ascii = (*flags & 0x40) != 0;
  const Address long_header = layout.ascii_text + (layout.minor < 12 ? 24 : 16);
  // An instance of a subclass of str keeps its text apart.
  const Address start = is_compact ? string + (is_ascii ? layout.ascii_text : long_header)
                                   : memory.number(string + long_header).value_or(0);
  const auto units = memory.bytes(start, std::min<std::size_t>(*length, kLongestText) * width);
  if (!units) return std::nullopt;
  std::string text;
  for (std::size_t at = 0; at < units->size(); at += width) {
    std::uint32_t character = 0;
    std::memcpy(&character, units->data() + at, width);
    append_utf8(text, character);
  }
  return valid_utf8(text);
}

std::optional<std::string> read_table(Memory& memory, Address bytes) {
  const auto size = memory.number(bytes + kObjectSize);
  return size && *size <= kLongestTable ? memory.bytes(bytes + kBytesContent, *size) : std::nullopt;
}

/// Up to 3.10, each pair of bytes adds to the offset and to the line.
std::int64_t lines_by_pairs(std::string_view table, int minor, std::int64_t offset) {
  std::int64_t lines = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    const int step = static_cast<std::int8_t>(table[at + 1]);  // NOLINT(bugprone-signed-char-misuse)
    end += static_cast<std::uint8_t>(table[at]);
    if (minor == 9 && end > offset) break;
    if (minor == 9 || step != -128) lines += step;
    if (end > offset) break;
  }
  return lines;
}

/// The format is in CPython's Objects/locations.md.
std::int64_t lines_by_locations(std::string_view table, std::int64_t offset) {
  std::int64_t lines = 0;
  std::int64_t end = 0;
  for (std::size_t at = 0; at < table.size() && end <= offset; ++at) {
    const int head = static_cast<std::uint8_t>(table[at]);
    if (head < 0x80) continue;
    end += std::int64_t{2} * ((head & 7) + 1);
    const int kind = head >> 3 & 15;
    if (kind >= 10 && kind <= 12) lines += kind - 10;
    if (kind != 13 && kind != 14) continue;
    std::int64_t number = 0;
    for (int shift = 0; shift < 36 && ++at < table.size(); shift += 6) {
      number |= std::int64_t{table[at] & 0x3f} << shift;
      if ((table[at] & 0x40) == 0) break;
    }
    lines += (number & 1) != 0 ? -(number >> 1) : number >> 1;
  }
  return lines;
}

}  // namespace

std::optional<Code> read_code(Memory& memory, const Layout& layout, Address code) {
  const auto field = [&](Address offset) { return memory.number(code + offset).value_or(0); };
  const auto name = read_text(memory, layout, field(layout.name));
  const auto file = read_text(memory, layout, field(layout.file));
  const auto first_line = memory.number<std::int32_t>(code + layout.first_line);
  const auto lines = read_table(memory, field(layout.line_table));
  const auto exceptions =
      layout.exception_table == 0 ? std::string() : read_table(memory, field(layout.exception_table));
  if (!name || !file || !first_line || !lines || !exceptions) return std::nullopt;
  return Code{*name, *file, *first_line, *lines, *exceptions};
}

int line_at(const Code& code, int minor, std::int64_t offset) {
  std::int64_t line = code.first_line;
  if (offset >= 0)
    line += minor < 11 ? lines_by_pairs(code.line_table, minor, offset)
                       : lines_by_locations(code.line_table, offset);
  return line < 0 || line > INT_MAX ? 0 : static_cast<int>(line);
}

std::uint64_t handler_depth(const Code& code, std::int64_t offset) {
  const std::string& table = code.exception_table;
  std::size_t at = 0;
  const auto next = [&] {
    std::uint32_t number = 0;
    while (at < table.size()) {
      number = number << 6 | (table[at] & 0x3f);
      if ((table[at++] & 0x40) == 0) break;
    }
    return std::int64_t{number};
  };
  while (at < table.size()) {
    const std::int64_t start = 2 * next();
    const std::int64_t end = start + 2 * next();
    next();  // This is the handler's own offset.
    const std::int64_t depth = next() / 2;
    if (offset >= start && offset < end) return static_cast<std::uint64_t>(depth);
  }
  return 0;
}

}  // namespace paceline::inspect::python
