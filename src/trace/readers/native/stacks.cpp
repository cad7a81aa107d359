#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "base/unicode.h"
#include "trace/readers/native/records.h"

namespace paceline::trace::native {

using namespace recorder;

namespace {

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
      std::free);
  return plain != nullptr ? plain.get() : name;
}

/// One file's functions, sorted, since libdw searches its table from the start for each address. Nothing when
/// the file is missing or has another build id.
std::optional<std::vector<Symbol>> read_symbols(const std::string& path, std::string_view build_id) {
  // Separate debug files are found by build id on this machine, and never fetched.
  static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_build_id_find_debuginfo,
                                           .section_address = dwfl_offline_section_address};
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return std::nullopt;
  const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&callbacks), dwfl_end);
  Dwfl_Module* module =
      session ? dwfl_report_elf(session.get(), path.c_str(), path.c_str(), -1, 0, true) : nullptr;
  if (module == nullptr) return std::nullopt;
  dwfl_report_end(session.get(), nullptr, nullptr);
  const int count = dwfl_module_getsymtab(module);
  const unsigned char* bits = nullptr;
  GElf_Addr where = 0;
  const auto size = static_cast<std::size_t>(std::max(dwfl_module_build_id(module, &bits, &where), 0));
  if (!build_id.empty() && build_id != std::string_view(reinterpret_cast<const char*>(bits), size))
    return std::nullopt;
  std::vector<Symbol> symbols;
  for (int index = 0; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* name = dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (name == nullptr || symbol.st_size == 0 || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    const std::string_view text = name;
    symbols.push_back({start, symbol.st_size, std::string(text.substr(0, text.find('@')))});
  }
  // Of several names for one function the shortest comes last, and is the one found: MPI_Send, not PMPI_Send.
  std::ranges::sort(symbols, {},
                    [](const Symbol& each) { return std::pair(each.start, -std::ssize(each.name)); });
  return symbols;
}

}  // namespace

void StackReader::add(const Record& record) {
  if (record.kind == RecordKind::kSample) {
    head_ = record;
    addresses_.clear();
    return;
  }
  // The ring may have lost the start of this sample.
  if (addresses_.size() >= head_.count) return;
  Frames frames;
  std::memcpy(&frames, &record, sizeof(frames));
  const std::size_t count = std::min<std::uint64_t>(kFramesInRecord, head_.count - addresses_.size());
  addresses_.insert(addresses_.end(), frames.addresses, frames.addresses + count);
  if (addresses_.size() == head_.count) add_sample();
}

std::string StackReader::function_at(const LoadedModule& module, std::uint64_t address) {
  const recorder::Module& facts = module.facts;
  const std::string build_id(
      facts.build_id, facts.build_id + std::min<std::size_t>(facts.build_id_size, sizeof(facts.build_id)));
  const auto [file, is_new] = symbols_.try_emplace({module.path, build_id});
  if (auto symbols = is_new ? read_symbols(module.path, build_id) : std::nullopt) {
    file->second = std::move(*symbols);
  } else if (is_new && module.path.starts_with('/')) {  // The kernel's own library has no file.
    process_.table.warn(
        printable(module.path) +
        " is missing here or has changed since the job ran, so its sampled functions have no names");
  }
  const auto after = std::ranges::upper_bound(file->second, address, {}, &Symbol::start);
  if (after == file->second.begin()) return {};
  const Symbol& function = *std::prev(after);
  return address - function.start < function.size ? demangled(function.name) : std::string();
}

const StackReader::Place& StackReader::place_of(std::uint64_t address) {
  const auto [found, is_new] = places_.try_emplace(address);
  if (!is_new) return found->second;
  const std::vector<LoadedModule>& modules = process_.file.modules();
  const auto holds = [&](const LoadedModule& module) {
    return address >= module.facts.start && address < module.facts.end;
  };
  Names& names = process_.table.names;
  const auto module = std::ranges::find_if(modules, holds);
  // Two libraries that were loaded in turn at this address cannot be told apart.
  const auto is_rival = [&](const LoadedModule& other) { return holds(other) && other.path != module->path; };
  if (module == modules.end() || std::any_of(module + 1, modules.end(), is_rival))
    return found->second = {names.intern(fmt::format("{:#x}", address))};
  const std::string file_name = fs::path(module->path).filename().string();
  const std::uint64_t offset = address - module->facts.bias;
  const std::string function = function_at(*module, offset);
  return found->second = {
             names.intern(function.empty() ? fmt::format("{}+{:#x}", file_name, offset) : function),
             names.intern(file_name), module->is_recorder};
}

void StackReader::add_sample() {
  const bool shows_recorder = process_.options.internal_frames || process_.file.has(kShowTracerFrames);
  std::uint32_t frame = StackFrame::kNoCaller;
  for (std::size_t depth = addresses_.size(); depth-- > 0;) {
    // All but the innermost are return addresses, which may lie just past the function that called.
    const Place& place = place_of(addresses_[depth] - (depth == 0 ? 0 : 1));
    if (shows_recorder || !place.is_recorder)
      frame = process_.table.frame_id({place.function, place.module, frame});
  }
  if (frame != StackFrame::kNoCaller)
    samples_.push_back({head_.peer, {process_.clock.time(head_.begin), frame}});
}

void StackReader::finish() {
  const int rank = process_.placement.rank;
  for (auto& [thread, sample] : samples_) {
    sample.track = process_.track(rank, TrackKind::kThread, thread, "thread");
    process_.table.rank(rank).stack_samples.push_back(sample);
  }
  std::ranges::stable_sort(process_.table.rank(rank).stack_samples, {}, &StackSample::time);
}

}  // namespace paceline::trace::native
