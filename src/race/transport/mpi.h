#pragma once

#include <array>
#include <cstdint>

#include "base/shared_library.h"
#include "race/transport/transport.h"
#include "rendezvous/placement.h"

namespace paceline::race {

/// The library of the launcher that started this process, or any. Throws RunError.
SharedLibrary load_mpi();

/// MPI, from its initialisation to its end, with Open MPI's binary interface or MPICH's.
class Mpi : public Transport {
 public:
  /// Throws RunError when the library does not belong to the launcher.
  explicit Mpi(const Placement& placement);

  /// Everyone gets rank 0's endpoint.
  Endpoint broadcast(const Endpoint& endpoint) const;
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
