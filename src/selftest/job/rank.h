#pragma once

#include <map>
#include <memory>

#include "base/value.h"
#include "race/device/device.h"
#include "race/transport/transport.h"

namespace paceline::selftest {

/// Rank is one rank of the self-test's job, on race's devices and transports. It queues all its work on one
/// stream, and keeps its own count of its calls, to be held against the trace's.
class Rank {
 public:
  using Work = std::function<void()>;

  /// Connects to the other ranks over "nccl", "tcp" or "mpi".
  explicit Rank(const std::string& transport);

  int number() const { return placement_.rank; }
  bool has_gpu() const { return runtime_.has_value(); }

  /// Makes the buffers this large now, so that no later call stops to allocate. Those that are outgrown stay,
  /// for work that is queued or captured.
  void reserve(std::size_t bytes);
  /// Queues a collective of floats. `bytes` is the size of one rank's chunk.
  void collective(race::Operation operation, std::size_t bytes);
  /// On a GPU, queues a broadcast and a reduction to rank 0.
  void rooted_collectives(std::size_t bytes);
  /// On a GPU the pieces differ in size, as in a mixture of experts, and one goes to the rank itself.
  void all_to_all();
  /// Captures an all-reduce in a graph, which the result queues again.
  Work capture_all_reduce(std::size_t bytes);
  /// Queues `before` and `work` some times, and returns how many seconds each `work` took by the device's own
  /// clock.
  std::vector<double> time(const Work& before, const Work& work, int times);
  /// Queues work that never ends.
  void block_stream();
  /// Takes and touches memory of the device.
  void hold_memory(std::size_t bytes);

  /// Waits for all that is queued.
  void drain();
  /// Waits likewise, and sums up the output of the latest operation.
  std::size_t digest();
  /// A list of {operation, bytes, calls}, named and sized as in the trace's summary.
  Value calls() const;
  /// Leaves the job in good order. It is no destructor, since it waits for peers that may have failed.
  void leave();

 private:
  void* stream() const;
  template <typename... Arguments>
  void call_nccl(const char* name, Arguments... arguments);

  std::string transport_name_;
  rendezvous::Placement placement_;
  std::optional<rendezvous::StoreServer> server_;
  std::optional<rendezvous::Team> team_;
  std::optional<race::Runtime> runtime_;
  std::unique_ptr<race::Device> device_;
  std::unique_ptr<race::Transport> transport_;
  /// The transport again, where it is of that kind.
  race::Nccl* nccl_ = nullptr;
  race::Mpi* mpi_ = nullptr;

  std::size_t room_ = 0;
  std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
  std::byte* on_host_ = nullptr;
  /// Each graph as it was captured, and in the form that runs.
  std::vector<std::pair<void*, void*>> graphs_;
  std::map<std::pair<std::string, std::size_t>, int> calls_;
};

}  // namespace paceline::selftest
