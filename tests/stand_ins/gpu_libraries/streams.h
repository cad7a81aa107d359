#pragma once

#include <cstddef>
#include <functional>
#include <vector>

// The heart of the stand-in for a GPU's libraries. It is as hard on its user as a GPU may be:
//  - The host cannot touch device memory.
//  - Work runs as late as possible: only when the host waits for something that depends on it.
//  - Two accesses to the same memory that no event orders end the process, whether or not harm came of it.
namespace stand_in {

struct Access {
  const void* address;
  std::size_t bytes;
  bool writes;
};

enum class Work { kCopy, kProduct, kCollective };

void enqueue(void* stream, Work kind, const std::vector<Access>& accesses, std::function<void()> work);

/// Where the bytes of a range of device memory really are.
char* device_bytes(const void* address, std::size_t bytes);

/// The GPU that this thread chose through the runtime, or -1.
int chosen_gpu();

/// A number from the environment, or -1.
int setting(const char* name);
[[noreturn]] void refuse(const char* what);

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared.
#define HIP_NAME(hip, cuda) decltype(cuda) hip __attribute__((alias(#cuda)))

}  // namespace stand_in
