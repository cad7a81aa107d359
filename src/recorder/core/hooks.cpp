#include "recorder/core/hooks.h"

#include <link.h>

// The linker marks the bounds of the section that PACELINE_HOOK fills.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] paceline::recorder::Hook* __start_paceline_hooks[];
extern "C" [[gnu::visibility("hidden")]] paceline::recorder::Hook* __stop_paceline_hooks[];
// NOLINTEND(bugprone-reserved-identifier)

namespace paceline::recorder {
namespace {

using Dlsym = void*(void*, const char*);

/// For each family and copy: RTLD_NEXT, or a handle that keeps the library loaded. Null until it is found.
void* sources[2][kMaxCopies];

Dlsym* glibc_dlsym() {
  static Dlsym* found = nullptr;
  if (load(found) == nullptr)
    store(found, reinterpret_cast<Dlsym*>(dlvsym(RTLD_NEXT, "dlsym", PACELINE_FIRST_GLIBC)));
  return found;
}

/// Another preloaded library may wrap `dlsym` too.
Dlsym* next_dlsym() {
  static Dlsym* found = nullptr;
  if (load(found) == nullptr) store(found, reinterpret_cast<Dlsym*>(next_symbol("dlsym")));
  return found;
}

/// Leaves no message for the program's `dlerror`.
[[gnu::noinline]] void* look_up(void* handle, const char* name) {
  void* found = glibc_dlsym()(handle, name);
  if (found == nullptr) dlerror();
  return found;
}

/// A new reference, or null.
void* loaded_library(const char* name) {
  void* handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) dlerror();
  return handle;
}

void* library_at(const void* address) {
  Dl_info place;
  return dladdr(address, &place) == 0 || place.dli_fname == nullptr ? nullptr
                                                                    : loaded_library(place.dli_fname);
}

void* look_up_and_close(void* handle, const char* name) {
  if (handle == nullptr) return nullptr;
  void* found = look_up(handle, name);
  dlclose(handle);
  return found;
}

void* real_seen_from(const void* address, const Hook& hook) {
  void* found = symbol_seen_from(address, hook.name);
  return found == hook.wrappers[0] ? nullptr : found;
}

void* symbol_in_any_library(const Hook& hook) {
  // One library at a time, since `dlopen` must not be called while the loader's list is being walked.
  struct Walk {
    int skip;
    std::uintptr_t address;
  };
  for (int index = 0;; ++index) {
    Walk walk = {index, 0};
    const auto visit = [](dl_phdr_info* library, std::size_t, void* data) {
      auto& state = *static_cast<Walk*>(data);
      if (state.skip-- > 0) return 0;
      for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
        if (segment.p_type == PT_LOAD) state.address = library->dlpi_addr + segment.p_vaddr;
      }
      return 1;
    };
    if (dl_iterate_phdr(visit, &walk) == 0) return nullptr;
    if (void* found = real_seen_from(Word{walk.address}, hook)) return found;
  }
}

/// Under `dlopen(RTLD_LOCAL)`, as in Python, the library is not in the scope that RTLD_NEXT searches.
void* choose_source(const Hook& hook, const void* caller) {
  if (look_up(RTLD_NEXT, hook.name) != nullptr) return RTLD_NEXT;
  void* found = real_seen_from(caller, hook);
  if (found == nullptr) found = symbol_in_any_library(hook);
  return found == nullptr ? nullptr : library_at(found);
}

/// ncclInvalidUsage, and an error to MPI as well.
int missing_function() { return 5; }

Hook* hook_named(const char* name) {
  if (name == nullptr) return nullptr;
  const std::string_view text = name;
  if (!text.starts_with("nccl") && !text.starts_with("MPI_") && !text.starts_with("PMPI_")) return nullptr;
  for (Hook* hook : std::span(__start_paceline_hooks, __stop_paceline_hooks)) {
    if (text == hook->name) return hook;
  }
  return nullptr;
}

/// The wrapper that leads to `real`, or `real` itself when every copy's wrappers are taken.
void* wrapper_for(Hook& hook, void* real) {
  void* library = library_at(real);
  if (library == nullptr) return real;
  const int family = static_cast<int>(hook.family);
  // MPI has one set of wrappers, which serves the library in the global scope if there is one.
  const bool is_mpi = hook.family == Family::kMpi;
  if (is_mpi && look_up(RTLD_NEXT, hook.name) != nullptr) replace(sources[family][0], nullptr, RTLD_NEXT);
  for (int copy = is_mpi ? 0 : 1; copy < kMaxCopies && hook.wrappers[copy] != nullptr; ++copy) {
    if (replace(sources[family][copy], nullptr, library)) return hook.wrappers[copy];
    if (library_symbol(hook.family, copy, hook.name) != real) continue;
    dlclose(library);
    return hook.wrappers[copy];
  }
  dlclose(library);
  return real;
}

[[gnu::noinline]] void* look_up_for_program(void* handle, Hook& hook, const void* caller) {
  const KeepErrno keep;
  void* found = next_dlsym()(handle, hook.name);
  if (found == nullptr) return nullptr;
  if (found != hook.wrappers[0]) return handle == RTLD_DEFAULT ? found : wrapper_for(hook, found);
  // A program that probes for a function must not find one that only this library has.
  if (look_up(RTLD_NEXT, hook.name) != nullptr) return found;
  if (handle == RTLD_DEFAULT) {
    if (void* local = real_seen_from(caller, hook)) return wrapper_for(hook, local);
  }
  // This fails too, and leaves the usual message for `dlerror`.
  void* volatile nothing = glibc_dlsym()(RTLD_NEXT, hook.name);
  return nothing;
}

}  // namespace

void* next_symbol(const char* name) { return look_up(RTLD_NEXT, name); }

void* global_symbol(const char* name) { return look_up(RTLD_DEFAULT, name); }

void* symbol_seen_from(const void* address, const char* name) {
  return look_up_and_close(library_at(address), name);
}

void* symbol_in(const char* library, const char* name) {
  return look_up_and_close(loaded_library(library), name);
}

void* real_function(const char* name, void* wrapper, const void* caller) {
  const KeepErrno keep;
  const Hook hook = {.name = name, .wrappers = {wrapper}};
  if (void* found = next_symbol(name)) return found;
  if (void* found = real_seen_from(caller, hook)) return found;
  return symbol_in_any_library(hook);
}

void* library_symbol(Family family, int copy, const char* name) {
  void* source = load(sources[static_cast<int>(family)][copy]);
  return source == nullptr ? nullptr : look_up(source, name);
}

void* find_real(Hook& hook, int copy, const void* caller) {
  const KeepErrno keep;
  void*& source = sources[static_cast<int>(hook.family)][copy];
  if (load(source) == nullptr) replace(source, nullptr, choose_source(hook, caller));
  void* real = library_symbol(hook.family, copy, hook.name);
  // What is in the global scope may be another tool's wrappers, for only some of the functions.
  if (real == nullptr && copy == 0) real = real_seen_from(caller, hook);
  if (real == nullptr || real == hook.wrappers[0]) return reinterpret_cast<void*>(missing_function);
  store(hook.reals[copy], real);
  return real;
}

/// A look-up by handle would bypass the wrappers. Every other look-up must end in a jump, since glibc tells
/// from the return address whose scope to search.
PACELINE_EXPORT void* dlsym(void* __restrict handle, const char* __restrict name) noexcept {
  Hook* hook = handle == RTLD_NEXT ? nullptr : hook_named(name);
  if (hook != nullptr) return look_up_for_program(handle, *hook, __builtin_return_address(0));
  return next_dlsym()(handle, name);
}

}  // namespace paceline::recorder
