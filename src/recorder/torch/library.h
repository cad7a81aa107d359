#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "recorder/core/hooks.h"

// PyTorch has no C interface to stand in front of, so the recorder wraps C++ functions that it exports. A
// mangled name spells out the signature, so a PyTorch in which one differs is simply left alone.
namespace paceline::recorder::torch {

#define PACELINE_MANGLED_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

/// String is laid out as libstdc++'s string, whose code this library must not link. It frees nothing, and has
/// a copy constructor only so that it is returned as the real one is.
struct String {
  char* bytes;
  std::size_t size;
  char room[16];

  String(const String&);
  std::string_view text() const { return {bytes, size}; }
};

/// Vector is laid out as libstdc++'s vector.
template <typename T>
struct Vector {
  const T* first;
  const T* last;
  const T* limit;

  std::span<const T> items() const { return {first, last}; }
};

/// The function that `kWrapper` stands for. Only for a wrapper that has been called, so that there is one.
template <auto kWrapper>
[[gnu::always_inline]] inline decltype(kWrapper) original(const char* name, const void* caller) {
  static void* found = nullptr;
  if (load(found) == nullptr) store(found, real_function(name, reinterpret_cast<void*>(kWrapper), caller));
  return reinterpret_cast<decltype(kWrapper)>(load(found));
}

// PyTorch reports errors by throwing. The recorder links no C++ runtime, so it borrows PyTorch's to see them.

/// From the library at `address`. The functions below may be used only once this has returned true.
bool borrow_cxx_runtime(const void* address);

/// Callback is a reference to a lambda.
class Callback {
 public:
  template <typename Lambda>
  Callback(const Lambda& lambda)  // NOLINT(google-explicit-constructor)
      : run([](const void* each) { (*static_cast<const Lambda*>(each))(); }), context(&lambda) {}

  void (*run)(const void*);
  const void* context;
};

/// Drops what `call` throws, which on one of the recorder's own threads would end the process.
void ignoring_exceptions(Callback call);
/// Runs `on_throw` when an exception leaves `call`, and lets the exception go on.
void noting_exceptions(Callback call, Callback on_throw);

}  // namespace paceline::recorder::torch

#define PACELINE_ORIGINAL(wrapper, name) original<wrapper>(name, __builtin_return_address(0))
