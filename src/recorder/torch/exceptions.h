#pragma once

// PyTorch reports errors by throwing. The recorder links no C++ runtime, so it borrows PyTorch's to see them.
namespace paceline::recorder::torch {

/// From the library at `address`. The functions below may be used only once this has returned true.
bool borrow_cxx_runtime(const void* address);

/// A reference to a lambda.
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
