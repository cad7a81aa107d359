#pragma once

#include <optional>
#include <string>
#include <vector>

#include "race/transport/transport.h"

namespace paceline::race {

/// Ranks may start far apart, and loading GPU libraries takes long.
inline constexpr double kExtraSetUpSeconds = 60;

/// The trial's seed as text, or a random one outside a trial.
std::string own_seed(const Environment& environment);

/// A Meeting is one rank's part in the rendezvous. Rank 0 serves the store, unless torchrun does.
struct Meeting {
  /// No call to the store blocks for longer than `patience` seconds.
  Meeting(const Environment& environment, bool with_mpi, double patience);

  /// Every rank gets every rank's value.
  Value::List share(const Value& own);
  /// The store's address as this rank reached it.
  std::string store_address();
  /// The address at which the other ranks can reach this one. `outside` is the store's address for a rank on
  /// another machine, or null.
  std::string own_address(const Value& outside);

  rendezvous::Placement placement;
  std::optional<Mpi> mpi;
  std::optional<rendezvous::StoreServer> server;
  rendezvous::Endpoint store;
  rendezvous::Team team;

 private:
  rendezvous::Endpoint open_store(bool with_mpi);
};

}  // namespace paceline::race
