#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <span>

// Samples each thread's call stack by its CPU time. A thread that sleeps gets no signal, so no system call of
// the program is cut short.
namespace paceline::recorder {

/// On the heartbeat thread, this finds new threads and libraries, and writes the samples.
void tend_sampler();

/// For the handler of SIGPROF. False when the signal is the program's own.
bool take_sample(const siginfo_t& info, const void* context);

/// Moves the samples that have been taken into the calling thread's lane.
void write_samples();

/// UnwindTables says where a loaded program or library keeps its unwinding tables.
struct UnwindTables {
  /// Its .eh_frame_hdr.
  std::uintptr_t index = 0;
  /// The segment that holds them. Nothing outside it is read.
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

/// All zero when no library that is still loaded holds `address`. Safe in a signal handler, unlike asking the
/// loader.
UnwindTables tables_for(std::uintptr_t address);

/// Fills `frames` with the interrupted address and then each return address, and returns their number.
///
/// libgcc's unwinder takes locks and trusts the stack, so in a signal handler it can hang or crash the
/// program. This one takes none, and stops at whatever it cannot read.
std::size_t unwind(const ucontext_t& context, std::span<std::uint64_t> frames);

}  // namespace paceline::recorder
