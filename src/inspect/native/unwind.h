#pragma once

#include "inspect/native/address_space.h"
#include "inspect/stack_sample.h"

// This header turns a thread's registers and stack into named frames.
namespace paceline::inspect::native {

/// The stack ends early at code that has no rules for unwinding, such as a JIT compiler's.
StackSample unwind(AddressSpace& space, Snapshot snapshot);

}  // namespace paceline::inspect::native
