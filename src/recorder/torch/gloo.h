#pragma once

#include <cstdint>

#include "recorder/core/communicators.h"

// PyTorch's Gloo process groups are recorded as communicators, and their work as calls.
namespace paceline::recorder::torch {

/// Null for a c10d::ProcessGroupGloo that is not being recorded.
Communicator* gloo_communicator(const void* group);
/// The first that was made, which is the whole job; or null.
Communicator* first_gloo_communicator();

/// Decides whether to record the calls of the PyTorch at `address`. It is all of them or none, since a rank
/// that waits in an unseen call would look idle.
bool start_recording_gloo_calls(const void* address);
bool records_gloo_calls();
/// Changes whenever a recorded call begins or ends.
std::uint64_t gloo_moves();

// PyTorch's flight recorder lists Gloo's collectives, so a thread keeps a dump of it in
// FOLDER/gloo/rank_N.json while the rank stands still and once it has exited. That is all the evidence there
// is of a PyTorch whose calls cannot be recorded.

/// For a process that ends with no time for a last dump. Safe in a signal handler.
void drop_gloo_dump();

}  // namespace paceline::recorder::torch
