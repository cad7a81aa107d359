#pragma once

#include <cstdint>
#include <type_traits>

#include "recorder/core/system.h"

// How a wrapper comes to be called, and how it finds the function that it stands for.
namespace paceline::recorder {

/// Family says which library a wrapped function belongs to.
enum class Family { kMpi, kNccl };

/// Copy 0 of a library is the one that linked calls reach. A process can open more copies of NCCL by handle,
/// and each gets wrappers of its own, so that a call never lands in another copy than the program chose.
inline constexpr int kMaxCopies = 4;

/// Hook joins a function's wrappers to the real function, for each copy of the library.
struct Hook {
  const char* name;
  Family family;
  void* wrappers[kMaxCopies];
  void* reals[kMaxCopies];
};

/// The definition that follows this library's in the global scope, or null.
void* next_symbol(const char* name);
/// The definition that the program itself sees, or null.
void* global_symbol(const char* name);
/// From a library that one of its hooks has found already. Null when it lacks the symbol.
void* library_symbol(Family family, int copy, const char* name);

/// From the loaded library at `address` or from what it was linked with; else null.
void* symbol_seen_from(const void* address, const char* name);
/// Null unless that library is loaded already.
void* symbol_in(const char* library, const char* name);
/// What the code at `caller` would reach without `wrapper`, or else any loaded library's definition, or null.
void* real_function(const char* name, void* wrapper, const void* caller);

/// `caller` is an address in the code that made the call. When no library has the function, it returns one
/// that reports an error.
void* find_real(Hook& hook, int copy, const void* caller);

/// Word is one argument of any integer or pointer type. Each takes a whole register or stack slot, so a
/// wrapper that takes words serves Open MPI, whose handles are pointers, and MPICH, whose handles are
/// integers.
struct Word {
  std::uintptr_t bits;

  template <typename T>
  operator T() const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(bits);  // NOLINT(performance-no-int-to-ptr)
    } else {
      return static_cast<T>(bits);
    }
  }
};

/// Real is the function that a wrapper stands for.
struct Real {
  void* address;
  int copy;

  template <typename... Arguments>
  [[gnu::always_inline]] int operator()(Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }
};

[[gnu::always_inline]] inline Real real_of(Hook& hook, int copy, const void* caller) {
  void* address = load(hook.reals[copy]);
  if (address == nullptr) [[unlikely]]
    address = find_real(hook, copy, caller);
  return {address, copy};
}

inline std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace paceline::recorder

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names.
#define PACELINE_EACH_0(prefix)
#define PACELINE_EACH_1(prefix) prefix a
#define PACELINE_EACH_2(prefix) PACELINE_EACH_1(prefix), prefix b
#define PACELINE_EACH_3(prefix) PACELINE_EACH_2(prefix), prefix c
#define PACELINE_EACH_4(prefix) PACELINE_EACH_3(prefix), prefix d
#define PACELINE_EACH_5(prefix) PACELINE_EACH_4(prefix), prefix e
#define PACELINE_EACH_6(prefix) PACELINE_EACH_5(prefix), prefix f
#define PACELINE_EACH_7(prefix) PACELINE_EACH_6(prefix), prefix g
#define PACELINE_EACH_8(prefix) PACELINE_EACH_7(prefix), prefix h
#define PACELINE_EACH_9(prefix) PACELINE_EACH_8(prefix), prefix i
#define PACELINE_EACH_10(prefix) PACELINE_EACH_9(prefix), prefix j
#define PACELINE_EACH_11(prefix) PACELINE_EACH_10(prefix), prefix k
#define PACELINE_EACH_12(prefix) PACELINE_EACH_11(prefix), prefix l
#define PACELINE_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__

/// The body of a wrapper: calls the last macro argument with the `Real` and then `arguments`.
#define PACELINE_FORWARD(symbol, copy, arguments, ...)                              \
  {                                                                                 \
    return __VA_ARGS__(real_of(hook_of_##symbol, copy, __builtin_return_address(0)) \
                           PACELINE_AFTER_COMMA arguments);                         \
  }

/// Defines the hook, and lists it where `dlsym` looks.
#define PACELINE_HOOK(family, symbol, ...)                          \
  Hook hook_of_##symbol = {#symbol, Family::family, {__VA_ARGS__}}; \
  [[gnu::used, gnu::section("paceline_hooks")]] Hook* listed_##symbol = &hook_of_##symbol
// NOLINTEND(bugprone-macro-parentheses)
