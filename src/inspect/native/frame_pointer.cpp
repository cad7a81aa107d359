#include "inspect/native/frame_pointer.h"

#include <dwarf.h>

#include <algorithm>

namespace paceline::inspect::native {
namespace {

constexpr int kMostRules = 512;
constexpr std::size_t kPrologueBytes = 64;
constexpr Address kLargestAlloca = Address{256} << 10;

/// Prologue says how a function begins.
struct Prologue {
  Address entry = 0;
  /// The instruction after `push %rbp`.
  Address after_push = 0;
};

/// Goes back through the rules, which even a stripped file has, to the one that holds just after the push.
std::optional<Prologue> find_prologue(Binary& binary, Address address) {
  for (int count = 0; count < kMostRules; ++count) {
    const auto rule = binary.rule_at(address);
    if (rule == nullptr || rule->frame_address.size() != 1) break;
    address = std::min(address, rule->start) - 1;
    const Operation& base = rule->frame_address.front();
    if (base.first != kStackPointer || base.second != 16) continue;
    const auto before = binary.rule_at(address);
    if (before != nullptr) return Prologue{before->start, rule->start};
  }
  return std::nullopt;
}

/// The bytes that the return address and the pushed registers take.
Address pushed_bytes(const UnwindRule& rule) {
  Address most = 16;
  for (const std::size_t index : kCalleeSaved) {
    const Expression& place = rule.saved[index];
    if (place.size() == 2 && place[1].code == DW_OP_plus_uconst) most = std::max(most, -place[1].first);
  }
  return most;
}

/// The operand of the prologue's `sub $N,%rsp`, or 0.
Address reserved_bytes(Memory& code, Address start) {
  for (Address at = start; at < start + kPrologueBytes; ++at) {
    const auto operation = code.bytes(at, 3);
    if (operation == "\x48\x83\xec") return code.number<std::uint8_t>(at + 3).value_or(0);
    if (operation == "\x48\x81\xec") return code.number<std::uint32_t>(at + 3).value_or(0);
    // Compilers write 128 as `add $-128,%rsp`, which is shorter.
    if (code.bytes(at, 4) == "\x48\x83\xc4\x80") return 128;
  }
  return 0;
}

/// Call says what the instruction before a supposed return address calls.
enum class Call : std::uint8_t { kNothing, kAnother, kUnknown, kThisFunction };

Call call_before(AddressSpace& space, Memory& code, Address address, Address entry) {
  if (!space.is_code(address)) return Call::kNothing;
  const auto byte = [&](Address at) { return code.number<std::uint8_t>(at).value_or(0); };
  const Address target = address + static_cast<Address>(code.number<std::int32_t>(address - 4).value_or(0));
  if (byte(address - 5) == 0xe8 && space.is_code(target)) {
    if (target == entry) return Call::kThisFunction;
    // An entry of the PLT jumps through a pointer, perhaps after `endbr64` and a prefix.
    for (const Address jump : {target, target + 4, target + 5}) {
      if (code.bytes(jump, 2) != "\xff\x25") continue;
      const Address slot = jump + 6 + static_cast<Address>(code.number<std::int32_t>(jump + 2).value_or(0));
      if (code.number(slot) == entry) return Call::kThisFunction;
    }
    return Call::kAnother;
  }
  for (const Address length : {2, 3, 4, 6, 7}) {
    if (byte(address - length) == 0xff && (byte(address - length + 1) & 0x38) == 0x10) return Call::kUnknown;
  }
  return Call::kNothing;
}

}  // namespace

std::optional<Address> recover_frame_pointer(AddressSpace& space, CopiedMemory& stack, Address instruction,
                                             Address stack_pointer) {
  const auto place = space.place_of(instruction);
  if (!kIsX86 || !place || place->binary == nullptr) return std::nullopt;
  const auto rule = place->binary->rule_at(place->address);
  const auto prologue = find_prologue(*place->binary, place->address);
  if (rule == nullptr || !prologue) return std::nullopt;
  const Address bias = instruction - place->address;
  CachedMemory code(space.memory());
  const auto call_at = [&](Address pointer) {
    return call_before(space, code, stack.number(pointer + 8).value_or(0), prologue->entry + bias);
  };
  const auto pointer_for = [&](Address reserved) {
    return (stack_pointer + pushed_bytes(*rule) + reserved - 1) & ~Address{15};
  };
  const Address expected = pointer_for(reserved_bytes(code, prologue->after_push + bias));
  const Call call = call_at(expected);
  if (call >= Call::kUnknown) return expected;
  // The subtraction may have belonged to later code.
  if (call_at(pointer_for(0)) == Call::kThisFunction) return pointer_for(0);
  // The frame may have grown, by alloca or by arguments. Stale addresses abound, so only a sure one counts.
  for (Address pointer = expected; pointer < expected + kLargestAlloca && stack.number(pointer);
       pointer += 16) {
    if (call_at(pointer) == Call::kThisFunction) return pointer;
  }
  return std::nullopt;
}

}  // namespace paceline::inspect::native
