#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "base/errors.h"
#include "base/gpu_libraries.h"
#include "race/schedule.h"
#include "rendezvous/placement.h"
#include "rendezvous/store.h"

// This header has the transports that carry race's collectives.
namespace paceline::race {

/// Looks in the global scope and not in one library, so that a preloaded tracer or profiler sees the calls.
template <typename Type>
Type* global_symbol(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (found == nullptr) throw RunError(std::string("the communication library has no ") + name);
  return reinterpret_cast<Type*>(found);
}

/// Collective is one exchange among all ranks, with its buffers.
struct Collective {
  Operation operation;
  Dtype dtype;
  /// The same buffer for an all-reduce.
  void* input;
  void* output;
  /// The elements in one chunk.
  std::size_t elements;
};

/// Transport runs collectives in one way.
class Transport {
 public:
  virtual ~Transport() = default;
  /// Is called through `Device::launch`: it blocks on a CPU, and queues on `stream` on a GPU.
  virtual void run(const Collective& collective, void* stream) = 0;
};

/// Messenger is a transport that also moves bytes between two ranks. Its calls block or queue as `run` does.
class Messenger : public Transport {
 public:
  virtual void send_to(int peer, void* buffer, std::size_t bytes, void* stream) = 0;
  virtual void receive_from(int peer, void* buffer, std::size_t bytes, void* stream) = 0;
};

/// Listens on `address` unless GLOO_SOCKET_IFNAME names an interface.
std::unique_ptr<Messenger> connect_tcp(rendezvous::Team& team, const std::string& address, double patience);

/// Nccl is NCCL or RCCL on the current GPU. It is loaded apart from connecting, which blocks until all ranks
/// connect.
class Nccl : public Messenger {
 public:
  explicit Nccl(Hardware hardware) : library_(load_library(hardware, Library::kCollectives)) {}
  ~Nccl() override;

  void connect(rendezvous::Team& team);
  void run(const Collective& collective, void* stream) override;
  void send_to(int peer, void* buffer, std::size_t bytes, void* stream) override;
  void receive_from(int peer, void* buffer, std::size_t bytes, void* stream) override;
  /// The library's handle, for calls that are no `Collective`.
  void* communicator() const { return communicator_; }

  /// Calls any of the library's functions. Throws RunError, in the library's words, when it fails.
  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(global_symbol<int(Arguments...)>(name)(arguments...), name);
  }

 private:
  using Reduce = int(const void*, void*, std::size_t, int, int, void*, void*);
  using Gather = int(const void*, void*, std::size_t, int, void*, void*);
  using Transfer = int(void*, std::size_t, int, int, void*, void*);

  void check(int status, const char* name) const;

  SharedLibrary library_;
  Reduce* all_reduce_ = global_symbol<Reduce>("ncclAllReduce");
  Reduce* reduce_scatter_ = global_symbol<Reduce>("ncclReduceScatter");
  Gather* all_gather_ = global_symbol<Gather>("ncclAllGather");
  Transfer* send_ = global_symbol<Transfer>("ncclSend");
  Transfer* receive_ = global_symbol<Transfer>("ncclRecv");
  int (*group_start_)() = global_symbol<int()>("ncclGroupStart");
  int (*group_end_)() = global_symbol<int()>("ncclGroupEnd");
  int (*destroy_)(void*) = global_symbol<int(void*)>("ncclCommDestroy");
  void* communicator_ = nullptr;
  int ranks_ = 0;
};

/// The library of the launcher that started this process, or any. Throws RunError.
SharedLibrary load_mpi();

/// Mpi is MPI from its initialisation to its end, with Open MPI's binary interface or MPICH's.
class Mpi : public Transport {
 public:
  /// Throws RunError when the library does not belong to the launcher.
  explicit Mpi(const rendezvous::Placement& placement);

  /// Everyone gets rank 0's endpoint.
  rendezvous::Endpoint broadcast(const rendezvous::Endpoint& endpoint) const;
  void run(const Collective& collective, void* stream) override;
  /// Waits for all ranks, so it is no destructor: after one rank's error the others would never come.
  void finalize();

 private:
  /// A pointer in Open MPI and an int in MPICH. On the 64-bit little-endian machines that have GPUs, both
  /// are passed in the same way.
  using Handle = std::uintptr_t;

  Handle world_ = 0;
  Handle byte_ = 0;
  Handle short_ = 0;
  Handle float_ = 0;
  Handle in_place_ = 0;
  /// By `Dtype`.
  std::array<Handle, 3> sums_{};
};

}  // namespace paceline::race
