#pragma once

#include <cstdint>

#include "recorder/core/call.h"
#include "recorder/core/communicators.h"
#include "recorder/core/hooks.h"

// NCCL and RCCL share their names and pass only integers and pointers, so one set of wrappers serves both.
namespace paceline::recorder::nccl {

inline constexpr int kInvalidArgument = 4;
inline constexpr int kInvalidUsage = 5;
/// Not an error: a communicator that does not block is still at work.
inline constexpr int kInProgress = 7;

inline std::uint8_t result_code(int result) {
  return static_cast<std::uint8_t>(result >= 0 && result < 254 ? result : 254);
}

/// This thread's open group.
struct Group {
  int depth;
  bool has_operation;
  bool makes_communicator;
  bool connects;
};
[[gnu::tls_model("initial-exec")]] inline thread_local Group this_group = {};

/// In a group, NCCL connects only at the end, so that call must be marked too.
inline void expect_connecting(const Visit& visit) {
  visit.expect_connecting();
  if (this_group.depth > 0) this_group.connects = true;
}

/// Records a call that moves no data.
template <typename Call>
int run_plain(Visit& visit, Function function, const Communicator* communicator, Call call) {
  Record record = call_record(function, communicator != nullptr ? communicator->number : 0);
  return visit.run(record, call, result_code);
}

}  // namespace paceline::recorder::nccl

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names.
#define PACELINE_NCCL_TYPED(symbol, parameters, arguments, ...)                                             \
  PACELINE_EXPORT int symbol parameters;                                                                    \
  template <int kCopy>                                                                                      \
  int copy_of_##symbol parameters;                                                                          \
  PACELINE_HOOK(kNccl, symbol, reinterpret_cast<void*>(symbol),                                             \
                reinterpret_cast<void*>(copy_of_##symbol<1>), reinterpret_cast<void*>(copy_of_##symbol<2>), \
                reinterpret_cast<void*>(copy_of_##symbol<3>));                                              \
  template <int kCopy>                                                                                      \
  int copy_of_##symbol parameters PACELINE_FORWARD(symbol, kCopy, arguments, __VA_ARGS__)                   \
  int symbol parameters PACELINE_FORWARD(symbol, 0, arguments, __VA_ARGS__)

/// Wraps a function of so many arguments.
#define PACELINE_NCCL(symbol, words, ...) \
  PACELINE_NCCL_TYPED(symbol, (PACELINE_EACH_##words(Word)), (PACELINE_EACH_##words()), __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
