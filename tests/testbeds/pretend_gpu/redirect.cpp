// libnccl has the CUDA runtime linked in, so no stand-in on the library path would ever be called. But its
// symbol table names each of the runtime's functions, and in memory each gets a jump to the stand-in of that
// name.
#include "redirect.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cctype>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

namespace pretend {
namespace {

int nccl_release = 0;

[[noreturn]] void fail(const char* reason) {
  std::fprintf(stderr, "pretend GPU: %s\n", reason);
  std::abort();
}

/// For the many functions that only set something up.
int succeed() { return 0; }

void write_jump(char* from, void* to) {
  unsigned char jump[] = {0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};  // mov rax, TO; jmp rax
  std::memcpy(jump + 2, static_cast<const void*>(&to), sizeof(to));
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(from) % getpagesize();
  if (mprotect(from - into_page, into_page + sizeof(jump), PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
    fail("libnccl's code cannot be made writable");
  std::memcpy(from, jump, sizeof(jump));
}

void redirect_symbols(const char* file, const Elf64_Shdr& table, const char* names, char* base) {
  const auto* first = reinterpret_cast<const Elf64_Sym*>(file + table.sh_offset);
  for (const Elf64_Sym& symbol : std::span(first, table.sh_size / sizeof(Elf64_Sym))) {
    const std::string_view name = names + symbol.st_name;
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !name.starts_with("cuda") || std::isupper(name[4]) == 0)
      continue;
    void* stand_in = own_function(names + symbol.st_name);
    write_jump(base + symbol.st_value, stand_in != nullptr ? stand_in : reinterpret_cast<void*>(succeed));
  }
}

[[gnu::constructor]] void redirect_nccl() {
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NODELETE);
  link_map* loaded = nullptr;
  Dl_info place;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0 ||
      dladdr(loaded->l_ld, &place) == 0)
    fail("libnccl.so.2 cannot be loaded");
  // The second name is one that a tracer leaves alone.
  reinterpret_cast<int (*)(int*)>(dlsym(library, "pncclGetVersion"))(&nccl_release);
  if (nccl_release != 22703 && nccl_release != 23007)
    fail("the layouts of this release of NCCL are not known");
  const int fd = open(loaded->l_name, O_RDONLY | O_CLOEXEC);
  const auto size = static_cast<std::size_t>(lseek(fd, 0, SEEK_END));
  void* mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (mapping == MAP_FAILED) fail("libnccl.so.2 cannot be read");
  const auto* file = static_cast<const char*>(mapping);
  const auto& header = *static_cast<const Elf64_Ehdr*>(mapping);
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(file + header.e_shoff), header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_SYMTAB)
      redirect_symbols(file, section, file + sections[section.sh_link].sh_offset,
                       static_cast<char*>(place.dli_fbase));
  }
  munmap(mapping, size);
  close(fd);
}

}  // namespace

void* own_function(const char* name) {
  static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return dlsym(self, name);
}

bool is_nccl_2_27() { return nccl_release == 22703; }

}  // namespace pretend
