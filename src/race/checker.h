#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "race/device/device.h"
#include "race/payloads.h"
#include "race/watchdog.h"

namespace paceline::race {

/// Checker compares buffers with their payloads, off the path that is being tested.
///
/// The main stream only copies a buffer into a ring on the device, at the moment when a model would read it,
/// and may reuse the buffer at once. Another stream brings the copy to the host, where threads compare it.
/// Work is held back only when the ring is full.
class Checker {
 public:
  Checker(const Schedule& schedule, const Payloads& payloads, Device& device, Pulse& pulse);

  /// Checks every chunk of the buffer as it is at this point of the main stream.
  void check(const Place& place, const std::byte* buffer);
  /// Waits for all checks, and hands over what they found, in the order of the tasks.
  std::vector<Damage> collect();

  std::int64_t bytes_checked() const { return bytes_checked_; }

 private:
  struct Snapshot {
    Place place;
    std::size_t offset;
    std::size_t bytes;
    Event arrived;
    bool compared = false;
  };

  std::optional<std::size_t> free_offset(std::size_t bytes) const;
  void await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& condition);
  std::vector<Damage> compare(const Snapshot& snapshot) const;
  void serve(const std::stop_token& closing);

  const Schedule& schedule_;
  const Payloads& payloads_;
  Device& device_;
  Pulse& pulse_;
  std::size_t capacity_;
  std::byte* device_ring_;
  std::byte* host_ring_;
  std::int64_t bytes_checked_ = 0;

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable freed_;
  /// All that hold space in the ring, oldest first. The first `taken_` have been given to a thread.
  std::deque<Snapshot> snapshots_;
  std::size_t taken_ = 0;
  std::vector<Damage> found_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace paceline::race
