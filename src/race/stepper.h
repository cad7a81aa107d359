#pragma once

#include <map>

#include "race/checker.h"
#include "race/device/device.h"
#include "race/injector.h"
#include "race/transport/transport.h"

// This header queues one rank's work on its device.
namespace paceline::race {

/// Load is the compute that keeps the device busy while data moves: a model's matrix products, on the main
/// stream.
class Load {
 public:
  Load(const Schedule& schedule, Device& device);

  std::size_t result_bytes() const { return result_bytes_; }
  /// Writes the results of the layer's products one after another, to a scratch buffer if none is given.
  /// Returns where they start.
  const std::byte* forward(int layer, std::byte* results = nullptr);
  void backward(int layer);
  void optimize(int layer);

 private:
  std::byte* random_matrices(std::size_t bytes);
  std::byte* weights(int layer) const;

  const Schedule& schedule_;
  Device& device_;
  std::size_t weight_bytes_ = 0;
  std::size_t result_bytes_ = 0;
  std::byte* tile_ = nullptr;
  std::byte* activations_ = nullptr;
  std::byte* weights_ = nullptr;
  std::byte* scratch_ = nullptr;
  std::byte* optimizer_state_ = nullptr;
};

/// Stepper carries out a schedule on one rank: queues each iteration's work on the streams, and has it
/// checked.
class Stepper {
 public:
  /// Allocates all that the run needs. Throws RunError.
  Stepper(const Schedule& schedule, int rank, std::uint64_t seed, const std::vector<Fault>& faults,
          Device& device, Pulse& pulse);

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
  static std::map<int, Buffers> allocate_buffers(const Schedule& schedule, Device& device);
  void start_batch(std::int64_t iteration);
  void start(std::int64_t iteration, int task, Operation operation, Transport& transport);
  void finish(std::int64_t iteration, int task, Operation operation);
  void drain();

  const Schedule& schedule_;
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
