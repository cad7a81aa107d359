#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "recorder/core/glibc.h"

// What the recorder needs of the system. Files are reached by bare system calls, which cannot be cancelled
// halfway, pass through no other tool's wrappers, and have no symbol versions.
namespace paceline::recorder {

template <typename T>
T load(const T& place) {
  T value;
  __atomic_load(&place, &value, __ATOMIC_ACQUIRE);
  return value;
}
template <typename T>
void store(T& place, std::type_identity_t<T> value) {
  __atomic_store(&place, &value, __ATOMIC_RELEASE);
}
/// Returns what was there before.
template <typename T>
T fetch_add(T& place, std::type_identity_t<T> amount) {
  return __atomic_fetch_add(&place, amount, __ATOMIC_RELAXED);
}
template <typename T>
bool replace(T& place, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return __atomic_compare_exchange(&place, &expected, &value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

/// Locked holds a mutex for a scope.
class Locked {
 public:
  explicit Locked(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  Locked(const Locked&) = delete;
  ~Locked() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t& mutex_;
};

/// KeepErrno puts errno back at the end of a scope, so that the program never sees the recorder's errors.
class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

/// ResetOnFork zeroes a static object in a forked child, which is how the child must find it.
class ResetOnFork {
 public:
  template <typename T>
  explicit ResetOnFork(T& object) : ResetOnFork(&object, sizeof(T)) {}
  static void reset_all();

 private:
  ResetOnFork(void* start, std::size_t size);

  char* start_;
  std::size_t size_;
  ResetOnFork* next_;
};

/// Zeroed pages, or null. The program's allocator is never used.
void* allocate_pages(std::size_t size);
void free_pages(void* start, std::size_t size);
/// Zeroed memory that is never freed, or null.
void* allocate_forever(std::size_t size);

/// Whether the 8 bytes at `address` can be read now. Safe in a signal handler.
bool is_readable(std::uintptr_t address);

int open_path(const char* path, int flags);
void close_descriptor(int fd);
/// Empty when it cannot be read.
std::string_view read_small_file(const char* path, std::span<char> buffer);
int thread_id();
void sleep_nanoseconds(std::int64_t nanoseconds);

/// The digits at the start of `text`, or `otherwise` when there are none.
std::int64_t leading_number(std::string_view text, std::int64_t otherwise);
std::int64_t number_variable(const char* name, std::int64_t otherwise);

/// ProcessStatus is what /proc/self/stat says of this process.
struct ProcessStatus {
  char state = 0;
  std::int64_t threads = 0;
  std::uint64_t start_time = 0;
};
ProcessStatus own_status();

/// Text builds text in place, and cuts what does not fit.
class Text {
 public:
  Text& operator<<(std::string_view piece);
  Text& operator<<(std::int64_t number);
  const char* c_str() const { return bytes_; }
  std::string_view view() const { return {bytes_, size_}; }

 private:
  char bytes_[4096] = {};
  std::size_t size_ = 0;
};

/// Cuts what does not fit, and ends with a zero byte.
void copy_text(std::span<char> to, std::string_view from);

constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// Folds `value` into a hash.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash + kGoldenRatio) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 29) ^ value) * 0x94d049bb133111eb;
  return hash ^ (hash >> 32);
}

constexpr std::uint64_t hash_of(std::string_view bytes) {
  std::uint64_t hash = bytes.size();
  for (const char byte : bytes) hash = mix(hash, static_cast<unsigned char>(byte));
  return hash;
}

}  // namespace paceline::recorder
