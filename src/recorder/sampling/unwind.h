#pragma once

#include <ucontext.h>

#include <cstdint>
#include <span>

namespace paceline::recorder {

/// Fills `frames` with the interrupted address and then each return address, and returns their number.
///
/// libgcc's unwinder takes locks and trusts the stack, so in a signal handler it can hang or crash the
/// program. This one takes none, and stops at whatever it cannot read.
std::size_t unwind(const ucontext_t& context, std::span<std::uint64_t> frames);

}  // namespace paceline::recorder
