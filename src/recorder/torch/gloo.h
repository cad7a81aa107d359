#pragma once

#include <cstdint>

#include "recorder/core/communicators.h"

// PyTorch's Gloo process groups are recorded as communicators, and their work as calls.
namespace paceline::recorder::torch {

/// Null for a c10d::ProcessGroupGloo that is not being recorded.
Communicator* gloo_communicator(const void* group);
/// The first that was made, which is the whole job; or null.
Communicator* first_gloo_communicator();
bool has_only_gloo_groups();

/// Decides whether to record the calls of the PyTorch at `address`. It is all of them or none, since a rank
/// that waits in an unseen call would look idle.
bool start_recording_gloo_calls(const void* address);
bool records_gloo_calls();
/// Changes whenever a recorded call begins or ends.
std::uint64_t gloo_moves();

}  // namespace paceline::recorder::torch
