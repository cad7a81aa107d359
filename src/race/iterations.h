#pragma once

#include "race/stepper.h"
#include "race/tally.h"

namespace paceline::race {

/// The parts of one rank, connected and ready.
struct Rank {
  const Plan& plan;
  Team& team;
  Stepper& stepper;
  Transport& transport;
  Pulse& pulse;
  Tally& tally;
  /// Progress for a person. Only rank 0 has any.
  std::function<void(const std::string&)> say;
};

/// Runs and checks each iteration. After a damaged one, rank 0 judges what all ranks saw, and all stop
/// together if the settings say so. Returns, on every rank, whether all was intact.
bool run_iterations(const Rank& rank);

}  // namespace paceline::race
