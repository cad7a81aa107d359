#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

#include "job/finding.h"
#include "rendezvous/store.h"

// This header finds out who stopped a run, and ends it.
namespace paceline::race {

/// Pulse says how a rank is getting on, for its watchdog to read.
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

/// Waiting sets `Pulse::waiting` for a scope.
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

/// Answer is one rank's state when the run broke down.
struct Answer {
  std::int64_t iteration = 0;
  std::int64_t collectives_issued = 0;
  bool waiting = false;
  /// The error that it met, if any.
  std::string error;
};

/// Who stopped the run, from each rank's answer or the lack of one.
Finding judge_roll_call(const std::vector<std::optional<Answer>>& answers, double timeout_seconds);

/// Watchdog ends all ranks together when one fails, dies or makes no progress.
///
/// A rank that is stuck in a library cannot be woken, so this has a thread and a store connection of its own,
/// and ends the process. The first rank to see trouble raises an alarm, and every rank that still lives
/// answers with how far it came.
class Watchdog {
 public:
  struct Settings {
    rendezvous::Endpoint store;
    bool rank_0_serves_store;
    double timeout_seconds;
    /// The limit during set-up.
    double patience;
    /// Is called on one rank, rank 0 if it lives, before any exits.
    std::function<void(Finding)> report;
  };

  Watchdog(const rendezvous::Team& team, Pulse& pulse, Settings settings);

  /// Tells the other ranks of this one's error, and waits for the end.
  [[noreturn]] void fail(const std::string& error);

 private:
  /// False when the run ended well.
  bool await_trouble(const std::stop_token& closing);
  void roll_call();
  bool await_key(const std::string& name, double deadline);
  std::vector<std::optional<Answer>> collect_answers();
  void watch(const std::stop_token& closing);

  const rendezvous::Team& team_;
  Pulse& pulse_;
  Settings settings_;
  rendezvous::Store store_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::string error_;
  std::jthread thread_;
};

}  // namespace paceline::race
