#pragma once

#include <atomic>
#include <cstdint>

namespace paceline::race {

/// How a rank is getting on, for its watchdog to read.
struct Pulse {
  /// Grows with every bit of progress.
  std::atomic<std::int64_t> beats = 0;
  std::atomic<std::int64_t> collectives_issued = 0;
  std::atomic<std::int64_t> iteration = 0;
  /// Set-up is over.
  std::atomic<bool> running = false;
  /// The rank is held up by its streams or by other ranks, and not by itself.
  std::atomic<bool> waiting = false;
};

/// Sets `Pulse::waiting` for a scope.
class Waiting {
 public:
  explicit Waiting(Pulse& pulse) : pulse_(pulse) { pulse_.waiting = true; }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() {
    pulse_.waiting = false;
    ++pulse_.beats;
  }

 private:
  Pulse& pulse_;
};

}  // namespace paceline::race
