#pragma once

namespace pretend {

/// Null for a function that the pretend GPU lacks.
void* own_function(const char* name);

/// Whether the libnccl in this process was built with CUDA 11, some of whose functions take fewer arguments.
bool nccl_has_cuda_11();

}  // namespace pretend
