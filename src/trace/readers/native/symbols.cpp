#include "trace/readers/native/symbols.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/unicode.h"

namespace paceline::trace::native {
namespace {

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  return plain != nullptr ? plain.get() : name;
}

}  // namespace

/// One file's functions, sorted, since libdw searches its table from the start for each address.
class Symbols::File {
 public:
  File(const std::string& path, std::string_view build_id) {
    // Separate debug files are found by build id on this machine, and never fetched.
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_build_id_find_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    std::error_code error;
    if (!fs::is_regular_file(path, error)) return;
    const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&callbacks), dwfl_end);
    Dwfl_Module* module =
        session ? dwfl_report_elf(session.get(), path.c_str(), path.c_str(), -1, 0, true) : nullptr;
    if (module == nullptr) return;
    dwfl_report_end(session.get(), nullptr, nullptr);
    const int count = dwfl_module_getsymtab(module);
    const unsigned char* bits = nullptr;
    GElf_Addr where = 0;
    const int size = std::max(dwfl_module_build_id(module, &bits, &where), 0);
    is_usable_ = build_id.empty() || build_id == std::string_view(reinterpret_cast<const char*>(bits),
                                                                  static_cast<std::size_t>(size));
    for (int index = 0; is_usable_ && index < count; ++index) {
      GElf_Sym symbol;
      GElf_Addr start = 0;
      const char* name = dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
      if (name == nullptr || symbol.st_size == 0 || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const std::string_view text = name;
      functions_.push_back({start, symbol.st_size, std::string(text.substr(0, text.find('@')))});
    }
    // Of several names for one function the shortest comes last, and is the one found: MPI_Send, not
    // PMPI_Send.
    std::ranges::sort(functions_, {},
                      [](const Function& each) { return std::pair(each.start, -std::ssize(each.name)); });
  }

  bool is_usable() const { return is_usable_; }

  std::string function_at(std::uint64_t address) const {
    const auto after = std::ranges::upper_bound(functions_, address, {}, &Function::start);
    if (after == functions_.begin()) return {};
    const Function& function = *std::prev(after);
    return address - function.start < function.size ? demangled(function.name) : std::string();
  }

 private:
  struct Function {
    std::uint64_t start;
    std::uint64_t size;
    std::string name;
  };

  bool is_usable_ = false;
  std::vector<Function> functions_;
};

Symbols::Symbols(EventTable& table) : table_(table) {}
Symbols::~Symbols() = default;

std::string Symbols::function_at(const LoadedModule& module, std::uint64_t address) {
  const recorder::Module& facts = module.facts;
  const std::string build_id(
      facts.build_id, facts.build_id + std::min<std::size_t>(facts.build_id_size, sizeof(facts.build_id)));
  std::unique_ptr<File>& file = files_[{module.path, build_id}];
  if (file == nullptr) {
    file = std::make_unique<File>(module.path, build_id);
    // The kernel's own library has no file.
    if (!file->is_usable() && module.path.starts_with('/')) {
      table_.warn(
          printable(module.path) +
          " is missing here or has changed since the job ran, so its sampled functions have no names");
    }
  }
  return file->function_at(address);
}

}  // namespace paceline::trace::native
