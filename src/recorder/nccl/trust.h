#pragma once

#include "recorder/core/communicators.h"

// Which events a release of NCCL can be asked for without harm, and when its reports of kernels stop being
// true.
//
// A kernel numbers its works and leaves their times in a ring. NCCL's host code keeps a count of its own to
// find them there. Once the two counts differ, each operation is given an earlier one's times and seems done
// at once. From 2.29.2 a broadcast also leaves its place in the ring empty. An operation that is looked for
// in such a gap never seems done, and ncclCommDestroy waits for it for ever. The `note_` functions watch for
// both.
namespace paceline::recorder::nccl {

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
