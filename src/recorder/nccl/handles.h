#pragma once

#include "recorder/core/communicators.h"
#include "recorder/core/hooks.h"

// Which communicator an ncclComm_t stands for. One that is being made inside a group, or without blocking,
// must not be asked for its rank and size until it is ready, and is "unsettled" till then.
namespace paceline::recorder::nccl {

/// After the call that began to make `communicator`, whose handle goes to `place`.
void began(Communicator* communicator, const Real& real, void* const* place, int result);

/// At the end of this thread's outermost group.
void settle_communicators();
bool is_settled(const void* handle);

/// Null for a handle whose making was not seen.
Communicator* find_communicator(void* handle, bool may_ask);
/// Takes on a handle whose making was not seen. Null for a null handle, or when there is no room.
Communicator* communicator_of(const Real& real, void* handle);
const Communicator* forget_communicator(void* handle);

}  // namespace paceline::recorder::nccl
