#include "inspect/native/unwind.h"

#include <dwarf.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "base/unicode.h"
#include "inspect/native/frame_pointer.h"

namespace paceline::inspect::native {
namespace {

constexpr std::size_t kMostFrames = 1024;
/// Above these bits, aarch64 signs a return address.
constexpr Address kAddressBits = kIsX86 ? ~Address{0} : (Address{1} << 48) - 1;

std::optional<Address> combined(std::uint8_t code, Address left, Address right) {
  switch (code) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_and:
      return left & right;
    case DW_OP_shl:
      return left << (right & 63);
    case DW_OP_ge:
      return left >= right ? 1 : 0;
    default:
      return std::nullopt;
  }
}

/// Knows the operations that compilers, linkers and libc use for unwinding. libdw keeps its own evaluator
/// private.
std::optional<Address> evaluate(const Expression& expression, Snapshot& frame,
                                std::optional<Address> frame_address) {
  std::vector<Address> values;
  const auto pop = [&]() -> std::optional<Address> {
    if (values.empty()) return std::nullopt;
    const Address top = values.back();
    values.pop_back();
    return top;
  };
  const auto plus = [](std::optional<Address> base, Address offset) { return base ? *base + offset : base; };
  const auto value_of = [&](std::uint64_t index) -> std::optional<Address> {
    if (kIsX86 && index == kReturnAddress) return frame.instruction;
    return index < kRegisterCount ? frame.registers[index] : std::nullopt;
  };
  for (const auto& [code, first, second] : expression) {
    if (code == DW_OP_stack_value) break;
    std::optional<Address> value;
    if (code == DW_OP_call_frame_cfa) {
      value = frame_address;
    } else if (code == DW_OP_bregx || code == DW_OP_regx) {
      value = plus(value_of(first), code == DW_OP_bregx ? second : 0);
    } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
      value = plus(value_of(code - DW_OP_breg0), first);
    } else if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
      value = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
      value = first;
    } else if (code == DW_OP_plus_uconst) {
      value = plus(pop(), first);
    } else if (code == DW_OP_deref) {
      value = frame.stack.number(pop().value_or(0));
    } else if (const auto right = pop(), left = pop(); left && right) {
      value = combined(code, *left, *right);
    }
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return pop();
}

Registers callers_registers(const UnwindRule& rule, Snapshot& frame, Address frame_address) {
  Registers caller;
  for (const std::size_t index : kCalleeSaved) caller[index] = frame.registers[index];
  if (!kIsX86) caller[kReturnAddress] = frame.registers[kReturnAddress];
  for (std::size_t index = 0; index < kRegisterCount; ++index) {
    const Expression& saved = rule.saved[index];
    if (saved.empty()) continue;
    const auto result = evaluate(saved, frame, frame_address);
    const bool is_value = saved.back().code == DW_OP_stack_value || saved.back().code == DW_OP_regx;
    caller[index] = is_value || !result ? result : frame.stack.number(*result);
  }
  caller[kStackPointer] = frame_address;
  return caller;
}

std::vector<Frame> named_frames(const Place& place) {
  std::vector<Frame> frames =
      place.binary != nullptr ? place.binary->frames_at(place.address) : std::vector{Frame{}};
  const std::string path = valid_utf8(place.module->path);
  for (Frame& frame : frames) {
    frame.library = path.substr(path.rfind('/') + 1);
    if (frame.line == 0) frame.file = path;
    if (!frame.function.empty()) continue;
    char offset[24] = {};
    std::snprintf(offset, sizeof(offset), "%#" PRIx64,
                  place.address - (place.binary != nullptr ? place.binary->start() : 0));
    frame.function = offset;
  }
  return frames;
}

FrameState frame_state(const Snapshot& frame, Address stack_pointer, std::optional<Address> frame_address) {
  const std::string_view bytes = frame.stack.view(stack_pointer, frame_address.value_or(0) - stack_pointer);
  FrameState state{hashed(frame.instruction, stack_pointer), bytes.empty() ? 0 : hashed(0, bytes)};
  for (const std::size_t index : kCalleeSaved) {
    const std::optional<Address>& value = frame.registers[index];
    state.push_back(value ? hashed(0, *value) : 0);
  }
  return state;
}

}  // namespace

StackSample unwind(AddressSpace& space, Snapshot snapshot) {
  StackSample sample;
  // A return address may lie just past the function that called.
  bool is_return_address = false;
  while (sample.frames.size() < kMostFrames) {
    const Address instruction = snapshot.instruction - (is_return_address ? 1 : 0);
    const Address stack_pointer = snapshot.registers[kStackPointer].value_or(0);
    const auto place = space.place_of(instruction);
    if (!place) {
      if (space.is_code(instruction)) {
        sample.frames.push_back({.function = "(generated code)", .library = "[anonymous]"});
        sample.states.push_back(frame_state(snapshot, stack_pointer, std::nullopt));
      }
      break;
    }
    const auto rule = place->binary != nullptr ? place->binary->rule_at(place->address) : nullptr;
    std::optional<Address> frame_address;
    if (rule != nullptr) frame_address = evaluate(rule->frame_address, snapshot, std::nullopt);
    if (rule != nullptr && !frame_address && !snapshot.registers[kFramePointer] &&
        rule->frame_address.size() == 1) {
      snapshot.registers[kFramePointer] =
          recover_frame_pointer(space, snapshot.stack, instruction, stack_pointer);
      frame_address = evaluate(rule->frame_address, snapshot, std::nullopt);
    }
    for (Frame& frame : named_frames(*place)) sample.frames.push_back(std::move(frame));
    sample.states.resize(sample.frames.size(), frame_state(snapshot, stack_pointer, frame_address));
    if (!frame_address || rule->is_outermost) break;
    if (!rule->is_signal_frame && *frame_address < stack_pointer + (is_return_address ? 1 : 0)) break;
    snapshot.registers = callers_registers(*rule, snapshot, *frame_address);
    snapshot.instruction = snapshot.registers[kReturnAddress].value_or(0) & kAddressBits;
    if (snapshot.instruction == 0) break;
    is_return_address = !rule->is_signal_frame;
  }
  return sample;
}

}  // namespace paceline::inspect::native
