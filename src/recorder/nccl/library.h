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

/// Group is this thread's open group.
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

// Which communicator an ncclComm_t stands for. One that is being made inside a group, or without blocking,
// must not be asked for its rank and size until it is ready, and is "unsettled" till then.

/// Asks the unsettled communicators for their rank and size, at the end of this thread's outermost group.
void settle_communicators();

/// Null for a handle whose making was not seen.
Communicator* find_communicator(void* handle, bool may_ask);
/// Takes on a handle whose making was not seen. Null for a null handle, or when there is no room.
Communicator* communicator_of(const Real& real, void* handle);

// Which events a release of NCCL can be asked for without harm, and when its reports of kernels stop being
// true.
//
// A kernel numbers its works and leaves their times in a ring. NCCL's host code keeps a count of its own to
// find them there. Once the two counts differ, each operation is given an earlier one's times and seems done
// at once. From 2.29.2 a broadcast also leaves its place in the ring empty. An operation that is looked for
// in such a gap never seems done, and ncclCommDestroy waits for it for ever. The `note_` functions watch for
// both.

/// Sets NCCL's one mask for the whole process, and returns whether it asks for anything. `version` is that of
/// the profiler interface, and `caller` an address in the library.
bool ask_for_events(int version, int* mask, const void* caller);

/// Whether true reports of its kernels will follow an operation that is launched now.
bool reports_kernels(const Communicator& communicator);

void note_communicator(const Communicator& communicator);
/// An operation is about to be captured into a graph, and NCCL has not yet read its mask for it.
void note_capture();
/// This thread begins an outermost group, as each call outside one does too.
void note_group();
void note_call(const Communicator& communicator, bool captured);
void note_broadcast(const Communicator& communicator, int root, bool captured);
void note_message(const Communicator& communicator, int peer);
void note_launch(const Communicator& communicator, bool replayed);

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
