#pragma once

#include <csignal>

// Samples each thread's call stack by its CPU time. A thread that sleeps gets no signal, so no system call of
// the program is cut short.
namespace paceline::recorder {

/// For the keeper: finds new threads and libraries, and writes the samples.
void tend_sampler();

/// For the handler of SIGPROF. False when the signal is the program's own.
bool take_sample(const siginfo_t& info, const void* context);

/// Moves the samples that have been taken into the calling thread's lane.
void write_samples();

}  // namespace paceline::recorder
