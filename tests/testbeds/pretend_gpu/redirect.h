#pragma once

namespace pretend {

/// Null for a function that the pretend GPU lacks.
void* own_function(const char* name);

/// The bed knows two builds: 2.27.3 with CUDA 11, and 2.30.7 with CUDA 12.
bool is_nccl_2_27();

}  // namespace pretend
