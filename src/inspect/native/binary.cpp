#include "inspect/native/binary.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/unicode.h"

/// The static agent is linked so that this stands for dlopen, with which libdw could load its debuginfod
/// client.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void* __wrap_dlopen(const char*, int) { return nullptr; }

namespace paceline::inspect::native {
namespace {

/// A profile meets ever more addresses, so what is remembered of them is forgotten at this count.
constexpr std::size_t kMostRemembered = 8192;
constexpr std::size_t kLongestName = 300;

template <typename Item>
using Allocated = std::unique_ptr<Item, decltype([](void* memory) { std::free(memory); })>;

std::string demangled(const std::string& name) {
  const Allocated<char> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr);
  return plain != nullptr ? plain.get() : name;
}

/// Calls `visit` with the name, address and entry of each symbol that the file defines, until it returns
/// false.
template <typename Visit>
void each_symbol(Dwfl_Module* module, Visit visit) {
  const int count = dwfl_module_getsymtab(module);
  for (int index = 0; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name = dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && symbol.st_shndx != SHN_UNDEF && !visit(name, address, symbol)) return;
  }
}

bool find_unit(Dwarf* dwarf, Address address, Dwarf_Die& unit) {
  if (dwarf_addrdie(dwarf, address, &unit) != nullptr) return true;
  // Clang writes no table of addresses.
  for (Dwarf_CU* each = nullptr;
       dwarf_get_units(dwarf, each, &each, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, address) > 0) return true;
  }
  return false;
}

/// Adds the inlined calls below `parent` that hold the address, outermost first.
void find_inlined(Dwarf_Die& parent, Address address, int depth, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  if (depth > 64 || dwarf_child(&parent, &child) != 0) return;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_namespace) find_inlined(child, address, depth + 1, calls);
    const bool has_code =
        tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine;
    if (!has_code || dwarf_haspc(&child, address) <= 0) continue;
    if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
    find_inlined(child, address, depth + 1, calls);
    return;
  } while (dwarf_siblingof(&child, &child) == 0);
}

std::vector<Frame> source_frames(Dwarf* dwarf, Address address) {
  Dwarf_Die unit;
  Dwarf_Line* row =
      dwarf != nullptr && find_unit(dwarf, address, unit) ? dwarf_getsrc_die(&unit, address) : nullptr;
  if (row == nullptr) return {Frame{}};
  Dwarf_Attribute attribute;
  const auto text = [&](Dwarf_Die& entry, unsigned name) {
    const char* value = dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
    return std::string(value != nullptr ? value : "");
  };
  const auto number = [&](Dwarf_Die& entry, unsigned name) {
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value);
    return value;
  };
  const auto place = [&](const char* file, int line) {
    if (file == nullptr || line <= 0) return Frame{};
    return Frame{
        .file = valid_utf8((fs::path(text(unit, DW_AT_comp_dir)) / file).lexically_normal().native()),
        .line = line};
  };
  int line = 0;
  dwarf_lineno(row, &line);
  std::vector<Frame> frames{place(dwarf_linesrc(row, nullptr, nullptr), line)};
  Dwarf_Files* files = nullptr;
  std::vector<Dwarf_Die> calls;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) == 0) find_inlined(unit, address, 0, calls);
  std::ranges::reverse(calls);
  for (Dwarf_Die& call : calls) {
    const std::string symbol = text(call, DW_AT_linkage_name);
    frames.back().function = plain_function_name(symbol.empty() ? text(call, DW_AT_name) : symbol);
    frames.push_back(place(dwarf_filesrc(files, number(call, DW_AT_call_file), nullptr, nullptr),
                           static_cast<int>(number(call, DW_AT_call_line))));
  }
  return frames;
}

std::shared_ptr<const UnwindRule> read_rule(Dwarf_CFI* table, Address bias, Address address) {
  Dwarf_Frame* found = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address - bias, &found) != 0) return nullptr;
  const Allocated<Dwarf_Frame> frame(found);
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  const auto expression = [&] {
    Expression copy;
    for (std::size_t index = 0; index < count; ++index)
      copy.push_back({operations[index].atom, operations[index].number, operations[index].number2});
    return copy;
  };
  auto rule = std::make_shared<UnwindRule>();
  dwarf_frame_info(found, &rule->start, nullptr, &rule->is_signal_frame);
  rule->start += bias;
  if (dwarf_frame_cfa(found, &operations, &count) != 0) return nullptr;
  rule->frame_address = expression();
  for (std::size_t index = 0; index < kRegisterCount; ++index) {
    Dwarf_Op space[3];
    if (dwarf_frame_register(found, static_cast<int>(index), space, &operations, &count) != 0) return nullptr;
    rule->saved[index] = expression();
    if (index == kReturnAddress) rule->is_outermost = count == 0 && operations != nullptr;
  }
  return rule;
}

}  // namespace

std::string plain_function_name(const std::string& symbol) {
  std::string name = demangled(symbol.substr(0, symbol.find('.', 1)));
  int depth = 0;
  if (const std::size_t close = name.rfind(')'); close != std::string::npos && symbol.starts_with("_Z")) {
    std::size_t at = close + 1;
    do {
      --at;
      depth += static_cast<int>(name[at] == ')') - static_cast<int>(name[at] == '(');
    } while (depth > 0 && at > 0);
    if (at > 0) name.resize(at);
  }
  // Only the name of a template has a return type, which ends at the last space outside all brackets.
  std::size_t start = 0;
  depth = 0;
  const std::size_t end = name.ends_with('>') ? std::min(name.find("operator"), name.size()) : 0;
  for (std::size_t at = 0; at < end; ++at) {
    if (std::string_view("<({[").find(name[at]) != std::string_view::npos) ++depth;
    if (std::string_view(">)}]").find(name[at]) != std::string_view::npos) --depth;
    if (name[at] == ' ' && depth == 0 && name.compare(at, 8, " const::") != 0) start = at + 1;
  }
  return shortened(valid_utf8(name.substr(start)), kLongestName);
}

std::shared_ptr<Binary> Binary::open(Descriptor file, Address bias) {
  static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_build_id_find_debuginfo,
                                           .section_address = dwfl_offline_section_address};
  std::shared_ptr<Binary> binary(new Binary);
  binary->session_ = dwfl_begin(&callbacks);
  // libdw takes over a descriptor only when it succeeds.
  const int copy = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
  if (binary->session_ != nullptr && copy >= 0)
    binary->module_ = dwfl_report_elf(binary->session_, "", "", copy, bias, true);
  if (binary->module_ == nullptr) {
    Descriptor(copy).close();
    return nullptr;
  }
  dwfl_report_end(binary->session_, nullptr, nullptr);
  dwfl_module_info(binary->module_, nullptr, &binary->start_, nullptr, nullptr, nullptr, nullptr, nullptr);
  return binary;
}

std::shared_ptr<Binary> Binary::open(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return nullptr;
  return open(Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

Binary::~Binary() {
  dwarf_end(dwarf_.value_or(nullptr));
  dwfl_end(session_);
}

std::string Binary::build_id() {
  const std::lock_guard lock(mutex_);
  const unsigned char* bits = nullptr;
  GElf_Addr where = 0;
  const int size = dwfl_module_build_id(module_, &bits, &where);
  return size > 0 ? std::string(bits, bits + size) : std::string();
}

std::optional<Address> Binary::address_of(const std::string& symbol) {
  const std::lock_guard lock(mutex_);
  const auto [found, is_new] = addresses_.try_emplace(symbol);
  std::optional<Address>& result = found->second;
  if (!is_new) return result;
  each_symbol(module_, [&](const char* name, Address address, const GElf_Sym&) {
    if (std::strcmp(name, symbol.c_str()) == 0) result = address;
    return !result;
  });
  return result;
}

std::string Binary::symbol_at(Address address) {
  // libdw would search its table from the start for each address.
  if (!functions_) {
    std::vector<Function>& functions = functions_.emplace();
    each_symbol(module_, [&](const char* name, Address start, const GElf_Sym& symbol) {
      if (symbol.st_size > 0 && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
        functions.push_back({start, symbol.st_size, name});
      return true;
    });
    std::ranges::sort(functions, {}, &Function::start);
  }
  const auto after = std::ranges::upper_bound(*functions_, address, {}, &Function::start);
  if (after == functions_->begin()) return {};
  // Of several names for one function the shortest is taken: MPI_Send, not PMPI_Send.
  std::string_view best;
  for (const Function& each :
       std::ranges::equal_range(*functions_, std::prev(after)->start, {}, &Function::start)) {
    const std::string_view name(each.name, std::strcspn(each.name, "@"));
    if (address - each.start < each.size && (best.empty() || name.size() < best.size())) best = name;
  }
  return std::string(best);
}

std::string Binary::function_at(Address address) {
  const std::lock_guard lock(mutex_);
  return demangled(symbol_at(address));
}

std::vector<Frame> Binary::frames_at(Address address) {
  const std::lock_guard lock(mutex_);
  if (const auto known = frames_.find(address); known != frames_.end()) return known->second;
  // Lines come from the file itself. A system's separate debug files are slow to unpack, and not the user's
  // code.
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  if (!dwarf_) dwarf_ = dwarf_begin_elf(elf, DWARF_C_READ, nullptr);
  std::vector<Frame> frames = source_frames(*dwarf_, address - bias);
  frames.back().function = plain_function_name(symbol_at(address));
  if (frames_.size() >= kMostRemembered) frames_.clear();
  return frames_[address] = frames;
}

std::shared_ptr<const UnwindRule> Binary::rule_at(Address address) {
  const std::lock_guard lock(mutex_);
  if (const auto known = rules_.find(address); known != rules_.end()) return known->second;
  Dwarf_Addr bias = 0;
  Dwarf_CFI* table = dwfl_module_eh_cfi(module_, &bias);
  if (rules_.size() >= kMostRemembered) rules_.clear();
  return rules_[address] = read_rule(table, bias, address);
}

}  // namespace paceline::inspect::native
