#include "recorder/sampling/modules.h"

#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "recorder/core/clock.h"
#include "recorder/core/file.h"
#include "recorder/core/hooks.h"

namespace paceline::recorder {
namespace {

constexpr std::size_t kMaxModules = 8192;

struct Loaded {
  std::uintptr_t start;
  std::uintptr_t end;
  UnwindTables tables;
  /// The start of its index, by which it is told from whatever is later loaded in its place.
  char fingerprint[16];
};

struct Modules {
  pthread_mutex_t mutex;
  unsigned long long loads_seen;
  std::size_t count;
  Loaded all[kMaxModules];
} modules;
ResetOnFork reset_modules(modules);

void read_build_id(std::uintptr_t notes, std::size_t size, Module& module) {
  const auto padded = [](std::size_t length) { return (length + 3) / 4 * 4; };
  for (std::size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
    const ElfW(Nhdr)* note = Word{notes + offset};
    const std::size_t content = offset + sizeof(*note) + padded(note->n_namesz);
    offset = content + padded(note->n_descsz);
    if (note->n_type != NT_GNU_BUILD_ID || offset > size || note->n_descsz > sizeof(module.build_id))
      continue;
    module.build_id_size = note->n_descsz;
    std::memcpy(module.build_id, static_cast<const void*>(Word{notes + content}), note->n_descsz);
  }
}

Loaded describe(const dl_phdr_info& library, Module& module) {
  const std::span segments(library.dlpi_phdr, library.dlpi_phnum);
  Loaded loaded = {.start = ~std::uintptr_t{0}};
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_GNU_EH_FRAME && segment.p_memsz >= sizeof(loaded.fingerprint))
      loaded.tables.index = library.dlpi_addr + segment.p_vaddr;
  }
  for (const ElfW(Phdr) & segment : segments) {
    const std::uintptr_t start = library.dlpi_addr + segment.p_vaddr;
    const std::uintptr_t end = start + segment.p_memsz;
    if (segment.p_type == PT_NOTE && segment.p_align <= 4) read_build_id(start, segment.p_memsz, module);
    if (segment.p_type != PT_LOAD) continue;
    loaded.start = std::min(loaded.start, start);
    loaded.end = std::max(loaded.end, end);
    if (loaded.tables.index < start || loaded.tables.index >= end) continue;
    loaded.tables.start = start;
    loaded.tables.end = end;
    std::memcpy(loaded.fingerprint, static_cast<const void*>(Word{loaded.tables.index}),
                sizeof(loaded.fingerprint));
  }
  return loaded;
}

/// The newest first, since addresses are reused.
const Loaded* holder_of(std::uintptr_t address) {
  for (std::size_t index = load(modules.count); index-- > 0;) {
    if (address >= modules.all[index].start && address < modules.all[index].end) return &modules.all[index];
  }
  return nullptr;
}

Text path_of(const char* name) {
  Text path;
  char buffer[4096] = {};
  if (name == nullptr || name[0] == '\0') {
    if (readlink("/proc/self/exe", buffer, sizeof(buffer) - 1) > 0) path << buffer;
    return path;
  }
  if (name[0] != '/' && std::strchr(name, '/') != nullptr && getcwd(buffer, sizeof(buffer)) != nullptr)
    path << buffer << "/";
  return path << name;
}

int see_library(dl_phdr_info* library, std::size_t, void* loads) {
  *static_cast<unsigned long long*>(loads) = library->dlpi_adds;
  if (library->dlpi_adds == modules.loads_seen) return 1;
  Module module = {.loaded = ticks(), .bias = library->dlpi_addr};
  const Loaded loaded = describe(*library, module);
  const Loaded* known = holder_of(loaded.start);
  if (known != nullptr && std::memcmp(known, &loaded, sizeof(loaded)) == 0) return 0;
  if (loaded.end == 0 || modules.count == kMaxModules) return 0;
  modules.all[modules.count] = loaded;
  store(modules.count, modules.count + 1);
  module.start = loaded.start;
  module.end = loaded.end;
  const bool is_recorder = address_of(&modules) >= loaded.start && address_of(&modules) < loaded.end;
  add_note(NoteKind::kModule, is_recorder ? 1 : 0, bytes_of(&module), path_of(library->dlpi_name).view());
  return 0;
}

}  // namespace

void follow_modules() {
  // A child that is forked while the loader's list is locked could never load a library.
  static bool guards_forks = false;
  if (!guards_forks) {
    guards_forks = true;
    pthread_atfork([] { pthread_mutex_lock(&modules.mutex); }, [] { pthread_mutex_unlock(&modules.mutex); },
                   [] { modules.mutex = {}; });
  }
  const Locked locked(modules.mutex);
  unsigned long long loads = 0;
  dl_iterate_phdr(see_library, &loads);
  modules.loads_seen = loads;
}

UnwindTables tables_for(std::uintptr_t address) {
  const Loaded* holder = holder_of(address);
  if (holder == nullptr || holder->tables.end == 0) return {};
  const UnwindTables& tables = holder->tables;
  const bool is_there = is_readable(tables.index) && is_readable(tables.index + 8) &&
                        std::memcmp(static_cast<const void*>(Word{tables.index}), holder->fingerprint,
                                    sizeof(holder->fingerprint)) == 0;
  return is_there ? tables : UnwindTables{};
}

}  // namespace paceline::recorder
