#include "recorder/sampling/unwind.h"

#include <algorithm>
#include <optional>

#include "recorder/core/hooks.h"
#include "recorder/sampling/frame_rules.h"

namespace paceline::recorder {
namespace {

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
