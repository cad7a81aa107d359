#include "inspect/python/stack_reader.h"

#include <algorithm>

#include "base/text.h"

namespace paceline::inspect::python {
namespace {

constexpr std::size_t kDeepestStack = 4096;
constexpr std::uint64_t kMostLocals = 256;
constexpr std::uint64_t kMostLoopSlots = 16;
constexpr std::size_t kMostTypes = 4096;
constexpr std::size_t kMostCodeBytes = 4 * kMebibyte;
constexpr std::size_t kAgreeingWalks = 8;
constexpr int kMostWalks = 64;
/// So often the frames are read again of a thread that is busy in C, and of one that runs Python.
constexpr int kFewChecks = 2;
constexpr int kManyChecks = 24;

/// From 3.14 the low bits of a reference are tags.
constexpr Address kWithoutTags = ~Address{3};
/// A frame with this owner, or a higher one, marks where C entered the interpreter.
constexpr int kOwnedByC = 3;
constexpr std::uint32_t kGeneratorFlags = 0x20 | 0x80 | 0x200;
constexpr Address kTypeName = 24;
constexpr Address kTypeCall = 128;
constexpr Address kTypeIter = 216;
constexpr Address kTypeNext = 224;
constexpr Address kIteratorCounter = 16;

/// Turns a sample that was built from the outside in, and drops the frame that 3.13 puts around `__init__`.
StackSample innermost_first(StackSample sample) {
  StackSample turned;
  for (std::size_t index = sample.frames.size(); index-- > 0;) {
    if (sample.frames[index].function == "__init__" && sample.frames[index].file == "__init__") continue;
    turned.frames.push_back(std::move(sample.frames[index]));
    turned.states.push_back(std::move(sample.states[index]));
  }
  return turned;
}

}  // namespace

std::optional<StackReader::Link> StackReader::link_at(Memory& memory, Address frame) const {
  // Up to 3.10 a frame is an object, which has no references once it has returned.
  if (layout_.owner == 0 && memory.number(frame) == Address{0}) return std::nullopt;
  const auto code = memory.number(frame + layout_.code);
  const auto position = memory.number(frame + layout_.position);
  if (!code || !position) return std::nullopt;
  Link link{frame, *code & kWithoutTags};
  link.offset = layout_.instructions != 0
                    ? static_cast<std::int64_t>(*position - link.code - layout_.instructions)
                    : std::int64_t{static_cast<std::int32_t>(*position)} * (layout_.minor == 9 ? 1 : 2);
  return link;
}

std::optional<StackReader::Walk> StackReader::walk(Memory& memory, const Thread& thread) const {
  Walk links;
  std::size_t steps = 0;
  for (const Address state : thread.states) {
    auto frame = memory.number(state + layout_.newest_frame);
    if (frame && layout_.frame_within) frame = memory.number(*frame + *layout_.frame_within);
    bool is_entry = true;
    for (; frame != Address{0}; frame = memory.number(*frame + layout_.caller)) {
      if (!frame || ++steps > kDeepestStack) return std::nullopt;
      is_entry = layout_.owner != 0 && memory.number<std::uint8_t>(*frame + layout_.owner) >= kOwnedByC;
      if (is_entry) continue;
      const auto link = link_at(memory, *frame);
      if (!link) return std::nullopt;
      links.push_back(*link);
    }
    if (layout_.minor >= 12 && !is_entry) return std::nullopt;
  }
  std::ranges::reverse(links);
  return links;
}

bool StackReader::starts_in_generator(Memory& memory, const Walk& links) const {
  return !links.empty() && (memory.number<std::uint32_t>(links.front().code + layout_.flags).value_or(0) &
                            kGeneratorFlags) != 0;
}

StackReader::Type StackReader::type_of(Memory& memory, Address object) {
  const auto type = memory.number(object + kObjectType);
  if (!type) return {};
  if (const auto known = types_.find(*type); known != types_.end()) return known->second;
  const auto field = [&](Address offset) { return memory.number(*type + offset).value_or(0); };
  std::string name;
  for (const Address start = field(kTypeName); name.size() < 32;) {
    const char letter = memory.number<char>(start + name.size()).value_or('\0');
    if (letter == '\0') break;
    name += letter;
  }
  if (name.empty()) return {};
  if (types_.size() >= kMostTypes) types_.clear();
  return types_[*type] = {
             .is_code = name == "code",
             .is_iterator = field(kTypeIter) != 0 && field(kTypeNext) != 0 && field(kTypeCall) == 0,
             .has_counter =
                 is_among(name, "range_iterator list_iterator tuple_iterator enumerate itertools.count")};
}

const Code* StackReader::code_at(Memory& memory, Address code) {
  if (!type_of(memory, code).is_code) return nullptr;
  std::uint64_t key = code;
  for (const Address field :
       {layout_.name, layout_.file, layout_.line_table, layout_.first_line, layout_.stack_size})
    key = hashed(key, memory.number(code + field).value_or(0));
  if (const auto known = codes_.find(key); known != codes_.end()) return &known->second;
  auto read = read_code(memory, layout_, code);
  if (!read) return nullptr;
  if (code_bytes_ > kMostCodeBytes) {
    codes_.clear();
    code_bytes_ = 0;
  }
  code_bytes_ += sizeof(Code) + read->name.size() + read->file.size() + read->line_table.size() +
                 read->exception_table.size();
  return &(codes_[key] = std::move(*read));
}

FrameState StackReader::state_of(Memory& memory, const Link& link, const Code& code) {
  FrameState state{hashed(hashed(link.frame, link.code), static_cast<std::uint64_t>(link.offset))};
  if (!reads_variables_) return state;
  const auto count_at = [&](Address place) {
    return Address{memory.number<std::uint32_t>(place).value_or(0)};
  };
  const Address slots = link.frame + layout_.slots;
  Address locals = 0;
  Address live = 0;
  if (layout_.value_stack != 0) {
    locals = (memory.number(link.frame + layout_.value_stack).value_or(slots) - slots) / 8;
    // A block is three integers, of which the last is the depth at its start.
    const Address blocks = count_at(link.frame + layout_.block_count);
    if (blocks > 0) live = count_at(link.frame + layout_.block_count + 4 + 12 * blocks);
  } else {
    locals = count_at(link.code + layout_.local_count);
    live = handler_depth(code, link.offset);
  }
  const auto variables = memory.bytes(slots, 8 * std::min(locals, kMostLocals));
  state.push_back(variables ? hashed(0, *variables) : 0);

  // The iterators of `for` loops lie at the bottom of the value stack, among what blocks keep there. Above
  // them come a call's operands, and then stale pointers, whose objects others may be using.
  const Address size = std::min(count_at(link.code + layout_.stack_size), kMostLoopSlots);
  for (Address index = 0; index < size; ++index) {
    const Address object = memory.number(slots + 8 * (locals + index)).value_or(0) & kWithoutTags;
    const Type type = type_of(memory, object);
    if (!type.is_iterator && index >= live) break;
    // An iterator with a second reference may be advanced by a callee.
    const auto counter =
        type.has_counter && count_at(object) == 1 ? memory.number(object + kIteratorCounter) : std::nullopt;
    state.push_back(counter ? hashed(object, *counter) : 0);
  }
  return state;
}

StackSample StackReader::describe(Memory& memory, const Walk& links) {
  StackSample sample;
  for (const Link& link : links) {
    const Code* code = code_at(memory, link.code);
    if (code == nullptr || link.offset < -2) break;
    const auto units = memory.number(link.code + kObjectSize).value_or(0);
    if (layout_.instructions != 0 && link.offset > 0 && static_cast<Address>(link.offset) / 2 > units) break;
    sample.frames.push_back(Frame{code->name, code->file, line_at(*code, layout_.minor, link.offset)});
    sample.states.push_back(state_of(memory, link, *code));
  }
  return sample;
}

std::optional<StackSample> StackReader::read_sleeping(Memory& memory, const Thread& thread) {
  CachedMemory cached(memory);
  const auto links = walk(cached, thread);
  if (!links) return std::nullopt;
  StackSample sample = describe(cached, *links);
  if (sample.frames.size() < links->size()) return std::nullopt;
  return innermost_first(std::move(sample));
}

StackReader::Walk StackReader::common_part(std::vector<Walk> walks) {
  Walk common;
  // Keeps the walks that agree with the first or the second, if there are enough. One may so be torn.
  const auto keep_alike = [&](const auto& key) {
    for (const std::size_t model : {0, 1}) {
      if (walks[model].size() <= common.size()) continue;
      const auto differs = [&, wanted = key(walks[model][common.size()])](const Walk& other) {
        return other.size() <= common.size() || key(other[common.size()]) != wanted;
      };
      if (walks.size() < kAgreeingWalks + static_cast<std::size_t>(std::ranges::count_if(walks, differs)))
        continue;
      std::erase_if(walks, differs);
      return true;
    }
    return false;
  };
  for (bool has_stayed = true;
       has_stayed && keep_alike([](const Link& link) { return std::pair(link.frame, link.code); });) {
    has_stayed = keep_alike([](const Link& link) { return link.offset; });
    common.push_back(walks.front()[common.size()]);
  }
  return common;
}

std::optional<StackSample> StackReader::read_running(Memory& memory, const Thread& thread) {
  std::vector<Walk> walks;
  bool is_busy = thread.holds_gil;
  for (int count = 0; count < kMostWalks && walks.size() <= kAgreeingWalks; ++count) {
    CachedMemory cached(memory);
    // A generator that yields during the walk forgets its caller.
    if (auto links = walk(cached, thread); links && !starts_in_generator(cached, *links))
      walks.push_back(std::move(*links));
    is_busy = is_busy || std::ssize(walks) <= count || walks.back() != walks.front();
  }
  if (walks.size() < kAgreeingWalks) return std::nullopt;
  if (std::ranges::all_of(walks, &Walk::empty)) return StackSample{};
  const Walk common = common_part(std::move(walks));
  CachedMemory cached(memory);
  StackSample sample = describe(cached, common);
  if (sample.frames.size() < common.size()) return std::nullopt;

  // A tight loop can keep step with the walks, and be torn in the same way each time. So a callee counts only
  // if its caller also stays put when read directly. This shows too that the names' objects were still alive.
  for (int count = 0; count < (is_busy ? kManyChecks : kFewChecks); ++count) {
    CachedMemory later(memory);
    for (std::size_t depth = 0; depth < sample.frames.size(); ++depth) {
      const auto link = link_at(later, common[depth].frame);
      if (link == common[depth]) continue;
      const bool is_same_call = link && link->code == common[depth].code;
      sample.states[depth].clear();
      sample.frames.resize(is_same_call ? depth + 1 : depth);
    }
  }
  if (sample.frames.empty()) return std::nullopt;
  return innermost_first(std::move(sample));
}

}  // namespace paceline::inspect::python
