#include "recorder/core/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "recorder/core/clock.h"
#include "recorder/layout.h"

namespace paceline::recorder {
namespace {

ResetOnFork* first_reset = nullptr;

/// Arena holds what is left of the latest chunk of `allocate_forever`.
struct Arena {
  pthread_mutex_t mutex;
  char* next;
  std::size_t left;
} arena;
ResetOnFork reset_arena(arena);

}  // namespace

ResetOnFork::ResetOnFork(void* start, std::size_t size)
    : start_(static_cast<char*>(start)), size_(size), next_(first_reset) {
  first_reset = this;
}

void ResetOnFork::reset_all() {
  for (const ResetOnFork* object = first_reset; object != nullptr; object = object->next_) {
    // Whole pages are handed back instead of written, which would copy each one.
    const std::size_t head =
        std::min(object->size_, -reinterpret_cast<std::uintptr_t>(object->start_) % kBlockUnit);
    std::size_t pages = (object->size_ - head) / kBlockUnit * kBlockUnit;
    if (pages > 0 && madvise(object->start_ + head, pages, MADV_DONTNEED) != 0) pages = 0;
    std::memset(object->start_, 0, head);
    std::memset(object->start_ + head + pages, 0, object->size_ - head - pages);
  }
}

void* allocate_pages(std::size_t size) {
  const KeepErrno keep;
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void free_pages(void* start, std::size_t size) {
  if (start != nullptr) munmap(start, size);
}

void* allocate_forever(std::size_t size) {
  constexpr std::size_t kChunk = 16 * kBlockUnit;
  size = (size + 63) / 64 * 64;
  if (size > kChunk / 4) return allocate_pages(size);
  const Locked locked(arena.mutex);
  if (arena.left < size) {
    arena.next = static_cast<char*>(allocate_pages(kChunk));
    arena.left = arena.next == nullptr ? 0 : kChunk;
    if (arena.next == nullptr) return nullptr;
  }
  arena.left -= size;
  arena.next += size;
  return arena.next - size;
}

bool is_readable(std::uintptr_t address) {
  const KeepErrno keep;
  // The kernel reads the signal set before it finds fault with the request, so nothing is changed.
  constexpr int kNoSuchRequest = -1;
  return address != 0 && syscall(SYS_rt_sigprocmask, kNoSuchRequest, address, nullptr, 8) != 0 &&
         errno == EINVAL;
}

int open_path(const char* path, int flags) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666));
}

void close_descriptor(int fd) { syscall(SYS_close, fd); }

std::string_view read_small_file(const char* path, std::span<char> buffer) {
  const int fd = open_path(path, O_RDONLY);
  if (fd < 0) return {};
  const long size = syscall(SYS_read, fd, buffer.data(), buffer.size());
  close_descriptor(fd);
  return {buffer.data(), static_cast<std::size_t>(std::max(size, 0L))};
}

int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

void sleep_nanoseconds(std::int64_t nanoseconds) {
  const timespec time = {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &time, nullptr);
}

std::int64_t leading_number(std::string_view text, std::int64_t otherwise) {
  constexpr std::size_t kMostDigits = 18;
  std::int64_t number = 0;
  std::size_t digits = 0;
  for (; digits < std::min(text.size(), kMostDigits) && text[digits] >= '0' && text[digits] <= '9'; ++digits)
    number = number * 10 + (text[digits] - '0');
  return digits == 0 ? otherwise : number;
}

std::int64_t number_variable(const char* name, std::int64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : leading_number(value, otherwise);
}

ProcessStatus own_status() {
  char buffer[1024];
  std::string_view text = read_small_file("/proc/self/stat", buffer);
  ProcessStatus status;
  // The second field is the program's name, which may hold anything.
  std::size_t skip = text.rfind(") ");
  if (skip == std::string_view::npos) return status;
  ++skip;
  for (int field = 3; skip != std::string_view::npos && skip + 1 < text.size();
       ++field, skip = text.find(' ')) {
    text.remove_prefix(skip + 1);
    if (field == 3) status.state = text.front();
    if (field == 20) status.threads = leading_number(text, 0);
    if (field == 22) status.start_time = leading_number(text, 0);
  }
  return status;
}

Text& Text::operator<<(std::string_view piece) {
  const std::size_t size = std::min(piece.size(), sizeof(bytes_) - 1 - size_);
  std::copy_n(piece.begin(), size, bytes_ + size_);
  size_ += size;
  return *this;
}

Text& Text::operator<<(std::int64_t number) {
  if (number >= 10) *this << number / 10;
  const char digit = static_cast<char>('0' + number % 10);
  return *this << std::string_view(&digit, 1);
}

void copy_text(std::span<char> to, std::string_view from) {
  *std::copy_n(from.begin(), std::min(from.size(), to.size() - 1), to.data()) = '\0';
}

void choose_clock() {
  char buffer[256];
  // The kernel takes a counter off this list when it catches it drifting.
  const std::string_view sound =
      read_small_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", buffer);
#if defined(__x86_64__)
  use_counter = sound.starts_with("tsc ") || sound.find(" tsc ") != std::string_view::npos;
#elif defined(__aarch64__)
  use_counter = sound.find("arch_sys_counter") != std::string_view::npos;
#else
  static_cast<void>(sound);
#endif
}

Anchor anchor_now() {
  // The tightest of a few tries, since the thread can be interrupted between two readings.
  Anchor best = {};
  std::uint64_t narrowest = ~std::uint64_t{0};
  for (int attempt = 0; attempt < 4; ++attempt) {
    const std::uint64_t before = ticks();
    const std::int64_t monotonic = clock_nanoseconds(CLOCK_MONOTONIC);
    const std::int64_t realtime = clock_nanoseconds(CLOCK_REALTIME);
    const std::uint64_t width = ticks() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + width / 2, monotonic, realtime};
  }
  return best;
}

}  // namespace paceline::recorder
