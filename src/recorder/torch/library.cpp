#include "recorder/torch/library.h"

#include <link.h>

#include <cstdint>
#include <utility>

namespace paceline::recorder::torch {
namespace {

struct Search {
  std::uintptr_t address;
  std::span<const std::string_view> names;
  /// One bit for each name.
  std::uint64_t found;
};

void search_relocations(const ElfW(Dyn) * dynamic, std::uintptr_t bias, Search& search) {
  std::uintptr_t values[DT_NUM] = {};
  for (; dynamic->d_tag != DT_NULL; ++dynamic) {
    if (dynamic->d_tag > 0 && dynamic->d_tag < DT_NUM) values[dynamic->d_tag] = dynamic->d_un.d_val;
  }
  // The loader adds the bias to these only where the section is writable.
  const auto table = [&](int tag) { return Word{values[tag] < bias ? values[tag] + bias : values[tag]}; };
  const ElfW(Sym)* symbols = table(DT_SYMTAB);
  const char* strings = table(DT_STRTAB);
  for (const auto& [start, size] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const ElfW(Rela)* first = table(start);
    for (const ElfW(Rela) & relocation : std::span(first, values[size] / sizeof(*first))) {
      if (ELF64_R_SYM(relocation.r_info) == 0) continue;
      const std::string_view name = strings + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      for (std::size_t at = 0; at < search.names.size(); ++at) {
        if (name == search.names[at]) search.found |= std::uint64_t{1} << at;
      }
    }
  }
}

int visit_library(dl_phdr_info* library, std::size_t, void* data) {
  auto& search = *static_cast<Search*>(data);
  const ElfW(Dyn)* dynamic = nullptr;
  bool holds_address = false;
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) dynamic = Word{start};
    if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) holds_address = true;
  }
  if (holds_address && dynamic != nullptr) search_relocations(dynamic, library->dlpi_addr, search);
  return holds_address ? 1 : 0;
}

}  // namespace

std::size_t count_interposable(const void* address, std::span<const std::string_view> names) {
  Search search = {address_of(address), names, 0};
  dl_iterate_phdr(visit_library, &search);
  std::size_t count = 0;
  for (std::uint64_t rest = search.found; rest != 0; rest &= rest - 1) ++count;
  return count;
}

}  // namespace paceline::recorder::torch
