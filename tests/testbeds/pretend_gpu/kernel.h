#pragma once

#include <cstddef>
#include <vector>

namespace pretend {

/// Does what NCCL's kernel does with these arguments, but for moving the data.
void run_nccl_kernel(const std::vector<std::byte>& arguments);

}  // namespace pretend
