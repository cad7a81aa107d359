#pragma once

#include <map>

#include "race/checker.h"
#include "race/injector.h"
#include "race/load.h"
#include "race/transport/transport.h"

namespace paceline::race {

/// Carries out a plan on one rank: queues each iteration's work on the streams, and has it checked.
class Stepper {
 public:
  /// Allocates all that the run needs. Throws RunError.
  Stepper(const Plan& plan, int rank, std::uint64_t seed, const std::vector<Fault>& faults, Device& device,
          Pulse& pulse);

  /// Returns the seconds until the main stream was done. Checks may still be under way.
  double step(std::int64_t iteration, Transport& transport);
  /// Sends fresh data between all pairs of ranks, to see where damage like that in `operation` recurs.
  void follow_up(std::int64_t iteration, Operation operation, Transport& transport);

  Checker& checker() { return checker_; }
  const Injector& injector() const { return injector_; }

 private:
  struct Buffers {
    /// On the host for the batch, and the same as `output` for an all-reduce.
    std::byte* input = nullptr;
    std::byte* output = nullptr;
    Event done;
  };

  Buffers& buffers_of(std::int64_t iteration, int task);
  static std::map<int, Buffers> allocate_buffers(const Plan& plan, Device& device);
  void start_batch(std::int64_t iteration);
  void start(std::int64_t iteration, int task, Operation operation, Transport& transport);
  void finish(std::int64_t iteration, int task, Operation operation);
  void drain();

  const Plan& plan_;
  int rank_;
  Device& device_;
  Pulse& pulse_;
  Stream copy_stream_;
  std::map<int, Buffers> buffers_;
  Load load_;
  Payloads payloads_;
  std::array<const std::byte*, Payloads::kPools> pools_on_device_{};
  Injector injector_;
  Checker checker_;
};

}  // namespace paceline::race
