
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <optional>

#include "recorder/core/hooks.h"
#include "recorder/sampling/sampler.h"

namespace paceline::recorder {
namespace {

constexpr int kRegisterCount = 32;

/// FrameRules says how to get from one instruction of a function to its caller.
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

/// Cursor reads within bounds. Past them it gives zeros, and is `done`.
class Cursor {
 public:
  Cursor(const UnwindTables& tables, std::uintptr_t at)
      : at_(at), end_(at >= tables.start ? tables.end : 0) {}

  std::uintptr_t at() const { return at_; }
  bool done() const { return at_ >= end_; }
  void skip(std::uint64_t bytes) { at_ = done() || bytes > end_ - at_ ? ~std::uintptr_t{0} : at_ + bytes; }
  /// Reads an entry's length, and goes no further than its end.
  void enter_entry() {
    const auto length = fixed<std::uint32_t>();
    end_ = done() || length > end_ - at_ ? 0 : at_ + length;
  }

  template <typename T>
  T fixed() {
    T value = 0;
    if (!done() && sizeof(T) <= end_ - at_)
      std::memcpy(&value, static_cast<const void*>(Word{at_}), sizeof(T));
    skip(sizeof(T));
    return value;
  }

  std::int64_t leb(bool is_signed = false) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 63;) {
      const auto byte = fixed<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && (byte & 0x40) != 0) value |= ~std::uint64_t{0} << shift;
      break;
    }
    return static_cast<std::int64_t>(value);
  }

  /// The low four bits of a DW_EH_PE encoding give the width.
  std::int64_t encoded(std::uint8_t encoding) {
    switch (encoding & 0x0f) {
      case 0x01:
        return leb();
      case 0x09:
        return leb(true);
      case 0x02:
      case 0x0a:
        return fixed<std::int16_t>();
      case 0x03:
      case 0x0b:
        return fixed<std::int32_t>();
      default:
        return fixed<std::int64_t>();
    }
  }

 private:
  std::uintptr_t at_;
  std::uintptr_t end_;
};

/// Function is one row of the table in .eh_frame_hdr.
struct Function {
  std::uintptr_t start;
  std::uintptr_t description;
};

/// The last function that starts at or before `address`, from the sorted table in .eh_frame_hdr.
std::optional<Function> search(const UnwindTables& tables, std::uintptr_t address) {
  // Version 1, then the encodings that every linker uses: of a pointer, of the count and of the table.
  constexpr std::uint32_t kUsualHeader = 0x3b031b01;
  Cursor header(tables, tables.index);
  if (header.fixed<std::uint32_t>() != kUsualHeader) return std::nullopt;
  header.skip(4);
  std::uint64_t high = header.fixed<std::uint32_t>();
  std::optional<Function> found;
  for (std::uint64_t low = 0; low < high;) {
    const std::uint64_t middle = (low + high) / 2;
    Cursor row(tables, header.at() + 8 * middle);
    const Function function = {tables.index + row.fixed<std::int32_t>(),
                               tables.index + row.fixed<std::int32_t>()};
    if (function.start > address) {
      high = middle;
    } else {
      found = function;
      low = middle + 1;
    }
  }
  return found;
}

/// Common holds what a group of functions has in common.
struct Common {
  std::int64_t code_unit = 0;
  std::int64_t data_unit = 0;
  std::int64_t return_register = 0;
  std::uint8_t encoding = 0;
  bool has_extra = false;
};

/// Leaves the cursor at the instructions.
Common read_common(Cursor& cursor) {
  Common common;
  cursor.enter_entry();
  cursor.skip(4);
  const auto version = cursor.fixed<std::uint8_t>();
  Cursor letters = cursor;
  while (cursor.fixed<char>() != '\0') continue;
  common.code_unit = cursor.leb();
  common.data_unit = cursor.leb(true);
  common.return_register = version == 1 ? cursor.fixed<std::uint8_t>() : cursor.leb();
  common.has_extra = letters.fixed<char>() == 'z';
  if (!common.has_extra) return common;
  const std::int64_t extra_size = cursor.leb();
  Cursor extra = cursor;
  cursor.skip(extra_size);
  for (char letter; (letter = letters.fixed<char>()) != '\0';) {
    if (letter == 'R') common.encoding = extra.fixed<std::uint8_t>();
    if (letter == 'L') extra.skip(1);
    if (letter == 'P') extra.encoded(extra.fixed<std::uint8_t>());
  }
  return common;
}

/// Instruction names DWARF's call frame instructions.
enum Instruction : std::uint8_t {
  kNothing = 0x00,
  kAdvance1 = 0x02,
  kAdvance2,
  kAdvance4,
  kOffsetExtended,
  kRestoreExtended,
  kUndefined,
  kSameValue,
  kInRegister,
  kRemember,
  kRecall,
  kDefineFrame,
  kDefineBase,
  kDefineOffset,
  kFrameExpression,
  kExpression,
  kOffsetSigned,
  kDefineFrameSigned,
  kDefineOffsetSigned,
  kValueExpression = 0x16,
  kToggleSigning = 0x2d,
  kArgumentSize,
  // These three carry an operand in their low six bits.
  kAdvance = 0x40,
  kOffset = 0x80,
  kRestore = 0xc0,
};

/// Interpreter runs DWARF's call frame instructions.
class Interpreter {
 public:
  explicit Interpreter(const Common& common) : common_(common) {}

  /// Runs the instructions that hold at `distance` bytes into the function. False at one that it does not
  /// know.
  bool run(Cursor cursor, std::uint64_t distance) {
    initial_ = rules_;
    while (!cursor.done() && location_ <= distance) {
      if (!execute(cursor)) return false;
    }
    return true;
  }

  const FrameRules& rules() const { return rules_; }

 private:
  static bool is_followed(std::int64_t number) { return number >= 0 && number < kRegisterCount; }

  void save(std::int64_t number, std::int64_t place) {
    if (is_followed(number)) rules_.saved_at[number] = static_cast<std::int32_t>(place);
  }
  void restore(std::int64_t number) {
    if (is_followed(number)) rules_.saved_at[number] = initial_.saved_at[number];
  }
  void set_base(std::int64_t number) { rules_.base = is_followed(number) ? static_cast<int>(number) : -1; }

  bool execute(Cursor& cursor) {
    const auto byte = cursor.fixed<std::uint8_t>();
    const int operand = byte & 0x3f;
    const int instruction = byte >= kAdvance ? byte & 0xc0 : byte;
    switch (instruction) {
      case kNothing:
      case kToggleSigning:
        break;
      case kAdvance:
        location_ += operand * common_.code_unit;
        break;
      case kAdvance1:
        location_ += cursor.fixed<std::uint8_t>() * common_.code_unit;
        break;
      case kAdvance2:
        location_ += cursor.fixed<std::uint16_t>() * common_.code_unit;
        break;
      case kAdvance4:
        location_ += cursor.fixed<std::uint32_t>() * common_.code_unit;
        break;
      case kOffset:
      case kOffsetExtended:
      case kOffsetSigned: {
        const std::int64_t number = instruction == kOffset ? operand : cursor.leb();
        save(number, cursor.leb(instruction == kOffsetSigned) * common_.data_unit);
        break;
      }
      case kRestore:
      case kRestoreExtended:
        restore(instruction == kRestore ? operand : cursor.leb());
        break;
      case kSameValue:
        save(cursor.leb(), FrameRules::kUnchanged);
        break;
      case kUndefined:
      case kInRegister:
      case kExpression:
      case kValueExpression:
        save(cursor.leb(), FrameRules::kLost);
        if (instruction == kInRegister) cursor.leb();
        if (instruction >= kExpression) cursor.skip(cursor.leb());
        break;
      case kRemember:
        if (depth_ == std::size(remembered_)) return false;
        remembered_[depth_++] = rules_;
        break;
      case kRecall:
        if (depth_ == 0) return false;
        rules_ = remembered_[--depth_];
        break;
      case kDefineFrame:
      case kDefineFrameSigned:
        set_base(cursor.leb());
        rules_.offset = instruction == kDefineFrame ? cursor.leb() : cursor.leb(true) * common_.data_unit;
        break;
      case kDefineBase:
        set_base(cursor.leb());
        break;
      case kDefineOffset:
      case kDefineOffsetSigned:
        rules_.offset = instruction == kDefineOffset ? cursor.leb() : cursor.leb(true) * common_.data_unit;
        break;
      case kFrameExpression:
        rules_.base = -1;
        cursor.skip(cursor.leb());
        break;
      case kArgumentSize:
        cursor.leb();
        break;
      default:
        return false;
    }
    return true;
  }

  const Common& common_;
  std::uint64_t location_ = 0;
  FrameRules rules_;
  FrameRules initial_;
  std::size_t depth_ = 0;
  FrameRules remembered_[2];
};

/// From DWARF call frame information. Nothing when the tables do not cover `address`.
std::optional<FrameRules> rules_at(const UnwindTables& tables, std::uintptr_t address) {
  const std::optional<Function> function = search(tables, address);
  if (!function) return std::nullopt;
  Cursor own(tables, function->description);
  own.enter_entry();
  const std::uintptr_t link_at = own.at();
  Cursor shared(tables, link_at - own.fixed<std::uint32_t>());
  const Common common = read_common(shared);
  own.encoded(common.encoding);
  const std::uint64_t distance = address - function->start;
  if (distance >= static_cast<std::uint64_t>(own.encoded(common.encoding))) return std::nullopt;
  if (common.has_extra) own.skip(own.leb());

  Interpreter interpreter(common);
  const bool understood = common.return_register >= 0 && common.return_register < kRegisterCount &&
                          interpreter.run(shared, 0) && interpreter.run(own, distance);
  if (!understood) return FrameRules{};
  FrameRules rules = interpreter.rules();
  rules.return_register = static_cast<int>(common.return_register);
  return rules;
}

/// Registers holds the processor's state in one frame.
struct Registers {
  std::uint64_t pc = 0;
  /// By their DWARF numbers.
  std::uint64_t values[kRegisterCount] = {};
};

#if defined(__x86_64__)
constexpr int kFramePointer = 6;
constexpr int kStackPointer = 7;
constexpr std::uint64_t kAddressMask = ~std::uint64_t{0};

Registers registers_of(const ucontext_t& context) {
  constexpr int kOrder[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                            REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  Registers registers = {.pc = static_cast<std::uint64_t>(context.uc_mcontext.gregs[REG_RIP])};
  std::ranges::transform(kOrder, registers.values, [&](int name) { return context.uc_mcontext.gregs[name]; });
  return registers;
}
#elif defined(__aarch64__)
constexpr int kFramePointer = 29;
constexpr int kStackPointer = 31;
/// Return addresses may be signed in their upper bits.
constexpr std::uint64_t kAddressMask = (std::uint64_t{1} << 48) - 1;

Registers registers_of(const ucontext_t& context) {
  Registers registers = {.pc = context.uc_mcontext.pc};
  std::ranges::copy(context.uc_mcontext.regs, registers.values);
  registers.values[kStackPointer] = context.uc_mcontext.sp;
  return registers;
}
#else
constexpr int kFramePointer = 0;
constexpr int kStackPointer = 0;
constexpr std::uint64_t kAddressMask = 0;

Registers registers_of(const ucontext_t&) { return {}; }
#endif

/// Stack reads the stack without risking a fault.
class Stack {
 public:
  std::optional<std::uint64_t> word_at(std::uint64_t address) {
    constexpr std::uint64_t kSmallestPage = 4096;
    if (address % 8 != 0 || (address / kSmallestPage != readable_page_ && !is_readable(address)))
      return std::nullopt;
    readable_page_ = address / kSmallestPage;
    return *static_cast<const std::uint64_t*>(Word{address});
  }

 private:
  std::uint64_t readable_page_ = ~std::uint64_t{0};
};

/// For code with no tables, such as that of a just-in-time compiler.
FrameRules frame_pointer_rules() {
  constexpr int kScratch = kRegisterCount - 2;
  FrameRules rules = {.base = kFramePointer, .offset = 16, .return_register = kScratch};
  rules.saved_at[kFramePointer] = -16;
  rules.saved_at[kScratch] = -8;
  return rules;
}

bool step(Registers& registers, Stack& stack, bool is_innermost) {
  // A return address may be the first byte after a function that does not return.
  const std::uint64_t address = registers.pc - (is_innermost ? 0 : 1);
  const FrameRules rules = rules_at(tables_for(address), address).value_or(frame_pointer_rules());
  if (rules.base < 0 || rules.saved_at[rules.return_register] == FrameRules::kLost) return false;
  const std::uint64_t frame = registers.values[rules.base] + rules.offset;
  if (frame < registers.values[kStackPointer] + (is_innermost ? 0 : 1)) return false;
  for (int index = 0; index < kRegisterCount; ++index) {
    const std::int32_t offset = rules.saved_at[index];
    if (offset == FrameRules::kUnchanged || offset == FrameRules::kLost) continue;
    const std::optional<std::uint64_t> value = stack.word_at(frame + offset);
    if (!value) return false;
    registers.values[index] = *value;
  }
  registers.values[kStackPointer] = frame;
  registers.pc = registers.values[rules.return_register] & kAddressMask;
  return true;
}

}  // namespace

std::size_t unwind(const ucontext_t& context, std::span<std::uint64_t> frames) {
  Registers registers = registers_of(context);
  Stack stack;
  std::size_t depth = 0;
  while (registers.pc != 0 && depth < frames.size()) {
    frames[depth++] = registers.pc;
    if (!step(registers, stack, depth == 1)) break;
  }
  return depth;
}

}  // namespace paceline::recorder
