#pragma once

#include <optional>
#include <string>

#include "base/process.h"

// This header finds a process's rank, and the address of the rendezvous, in its launcher's variables.
namespace paceline::rendezvous {

/// Launcher says whose variables gave the rank.
enum class Launcher { kTorch, kOpenMpi, kHydra, kSlurm };

/// Placement is what the launcher's variables say about this rank and where the ranks meet.
struct Placement {
  Launcher launcher = Launcher::kTorch;
  int rank = 0;
  int ranks = 0;
  int local_rank = 0;
  std::optional<int> local_ranks;

  /// Empty when the ranks must agree on an address through MPI.
  std::string store_host;
  int store_port = 0;
  /// torchrun serves the store. Otherwise rank 0 does.
  bool agent_store = false;
  /// Keeps apart the runs that use one store.
  std::string key_prefix;

  bool on_one_node() const { return local_ranks == ranks; }
};

/// Throws InputError when no launcher started this process, or its variables make no sense.
Placement find_placement(const Environment& environment);

}  // namespace paceline::rendezvous
