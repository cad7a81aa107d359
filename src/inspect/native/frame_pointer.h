#pragma once

#include <optional>

#include "inspect/native/address_space.h"

// This header works out the one register that unwinding may need and /proc does not give.
namespace paceline::inspect::native {

/// The frame pointer of the x86-64 function that is at `instruction`, when no callee has saved it. The
/// function's prologue gives the frame's size, and the return address that should then lie above it must
/// follow a call that can have led there. Nothing when no such address is found.
std::optional<Address> recover_frame_pointer(AddressSpace& space, CopiedMemory& stack, Address instruction,
                                             Address stack_pointer);

}  // namespace paceline::inspect::native
