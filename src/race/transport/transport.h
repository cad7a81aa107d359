#pragma once

#include <memory>

#include "race/plan.h"
#include "rendezvous/team.h"

namespace paceline::race {

struct Collective {
  Operation operation;
  Dtype dtype;
  /// The same buffer for an all-reduce.
  void* input;
  void* output;
  /// In one chunk.
  std::size_t elements;
};

class Transport {
 public:
  virtual ~Transport() = default;
  /// Is called through `Device::launch`: it blocks on a CPU, and queues on `stream` on a GPU.
  virtual void run(const Collective& collective, void* stream) = 0;
};

/// Listens on `address` unless GLOO_SOCKET_IFNAME names an interface.
std::unique_ptr<Transport> connect_gloo(Team& team, const std::string& address, double patience);

/// NCCL or RCCL, on the current GPU. Loading comes apart from connecting, which blocks until all ranks do it.
class Nccl : public Transport {
 public:
  virtual void connect(Team& team) = 0;
  /// The library's handle, for calls that are no `Collective`.
  virtual void* communicator() const = 0;
  /// Throws RunError, in the library's words, unless `status` is success.
  virtual void check(int status, const char* call) const = 0;
};
std::unique_ptr<Nccl> load_nccl(Hardware hardware);

}  // namespace paceline::race
