#include "inspect/native/frame_pointer.h"

#include <dwarf.h>

#include <algorithm>

namespace paceline::inspect::native {
namespace {

constexpr int kMostRules = 512;
constexpr std::size_t kPrologueBytes = 64;
constexpr std::size_t kWrapperBytes = 256;
constexpr Address kLargestAlloca = Address{256} << 10;

/// Goes back through the rules, which even a stripped file has, to the start of the one under which the
/// function has so many bytes on the stack.
std::optional<Address> start_of_rule_with(Binary& binary, Address address, Address bytes) {
  for (int count = 0; count < kMostRules; ++count) {
    const auto rule = binary.rule_at(address);
    if (rule == nullptr || rule->frame_address.size() != 1) break;
    const Operation& base = rule->frame_address.front();
    if (base.first == kStackPointer && base.second == bytes) return rule->start;
    address = std::min(address, rule->start) - 1;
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

/// Whether the instruction is a `push`, a `pop` or the `sub` that follows a prologue's pushes.
bool builds_or_leaves_frame(Memory& code, Address instruction) {
  const int first = code.number<std::uint8_t>(instruction).value_or(0);
  const int operation = first == 0x41 ? code.number<std::uint8_t>(instruction + 1).value_or(0) : first;
  const auto start = code.bytes(instruction, 3);
  return (operation & 0xf0) == 0x50 || start == "\x48\x83\xec" || start == "\x48\x81\xec";
}

/// Where the 32-bit distance that ends at `end` leads.
Address relative_target(Memory& code, Address end) {
  return end + static_cast<Address>(code.number<std::int32_t>(end - 4).value_or(0));
}

/// Whether a call of `target` arrives at `entry`, through the PLT and through at most so many tail calls.
bool leads_to(Memory& code, Address target, Address entry, int tail_calls) {
  // An entry of the PLT jumps through a pointer, perhaps after `endbr64` and a prefix.
  for (const Address jump : {target, target + 4, target + 5}) {
    if (target == entry || code.bytes(jump, 2) != "\xff\x25") continue;
    target = code.number(relative_target(code, jump + 6)).value_or(0);
    break;
  }
  if (target == entry) return true;
  for (Address at = target; tail_calls > 0 && at < target + kWrapperBytes; ++at) {
    const int operation = code.number<std::uint8_t>(at).value_or(0);
    if (operation != 0xe9 && operation != 0xeb) continue;
    const Address next = operation == 0xe9
                             ? relative_target(code, at + 5)
                             : at + 2 + static_cast<Address>(code.number<std::int8_t>(at + 1).value_or(0));
    if (leads_to(code, next, entry, tail_calls - 1)) return true;
  }
  return false;
}

/// Call says what the instruction before a supposed return address calls.
enum class Call : std::uint8_t { kNothing, kAnother, kUnknown, kThisFunction };

Call call_before(AddressSpace& space, Memory& code, Address address, Address entry, int tail_calls) {
  if (!space.is_code(address)) return Call::kNothing;
  const auto byte = [&](Address at) { return code.number<std::uint8_t>(at).value_or(0); };
  const Address target = relative_target(code, address);
  if (byte(address - 5) == 0xe8 && space.is_code(target))
    return leads_to(code, target, entry, tail_calls) ? Call::kThisFunction : Call::kAnother;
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
  if (rule == nullptr || rule->frame_address.size() != 1) return std::nullopt;
  // A compiler's function starts with `push %rbp`. Assembly, such as libffi's, may keep its frame elsewhere.
  const Address above_pointer = rule->frame_address.front().second;
  const Address after_push =
      above_pointer == 16 ? start_of_rule_with(*place->binary, place->address, 16).value_or(0) : 0;
  const auto entry = start_of_rule_with(*place->binary, after_push != 0 ? after_push : place->address, 8);
  if (!entry) return std::nullopt;
  const Address bias = instruction - place->address;
  CachedMemory code(space.memory());
  const auto call_at = [&](Address pointer, int tail_calls) {
    const Address return_address = stack.number(pointer + above_pointer - 8).value_or(0);
    return call_before(space, code, return_address, *entry + bias, tail_calls);
  };
  // A signal can stop a thread while only some of its saved registers are on the stack.
  if (after_push != 0 && builds_or_leaves_frame(code, instruction)) {
    for (Address pushed = 0; pushed < std::size(kCalleeSaved); ++pushed) {
      const Address pointer = stack_pointer + 8 * pushed;
      if (pointer % 16 == 0 && call_at(pointer, 2) >= Call::kUnknown) return pointer;
    }
  }
  Address lowest = stack_pointer;
  if (after_push != 0) {
    const auto pointer_for = [&](Address reserved) {
      return (stack_pointer + pushed_bytes(*rule) + reserved - 1) & ~Address{15};
    };
    lowest = pointer_for(reserved_bytes(code, after_push + bias));
    if (call_at(lowest, 2) >= Call::kUnknown) return lowest;
    // The subtraction may have belonged to later code.
    if (call_at(pointer_for(0), 2) == Call::kThisFunction) return pointer_for(0);
  }
  // The frame may have grown, by alloca or by arguments. Stale addresses abound, so only a sure one counts.
  for (Address pointer = lowest; pointer < lowest + kLargestAlloca && stack.number(pointer); pointer += 8) {
    if (call_at(pointer, 0) == Call::kThisFunction) return pointer;
  }
  return std::nullopt;
}

}  // namespace paceline::inspect::native
