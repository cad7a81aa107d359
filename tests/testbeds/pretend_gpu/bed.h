#pragma once

#include <string>

#include "base/process.h"

// The unmodified libnccl on four pretend GPUs.
//
// Its bootstrap, topology, planning, connections, proxy threads and calls to a profiler plugin are its own.
// Only what lies beneath is pretended: the CUDA runtime, the driver, NVML and the kernel, which takes time
// and waits for its peers but moves no data. A program must load libcudart.so.12 before its first call to
// NCCL.
namespace paceline::testing {

/// The variables that put a program on the bed. `release` is "2.27" or "2.30".
Environment pretend_gpu_environment(const std::string& release);

}  // namespace paceline::testing
