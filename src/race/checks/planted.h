#pragma once

#include <cstdint>

#include "race/settings/checks.h"

namespace paceline::race {

/// A Spot is one measurement of a check: what is timed, and on which GPU if on any.
struct Spot {
  Measure measure;
  std::optional<int> gpu;
};

/// PlantedFaults carries out the faults that one trial of a check has. A fault belongs to the first rank on
/// its host.
class PlantedFaults {
 public:
  PlantedFaults() = default;
  /// `hosts` has each rank's.
  PlantedFaults(const CheckConfig& config, std::uint64_t seed, const std::vector<std::string>& hosts);

  /// Without a spot, whether the rank has such a fault anywhere.
  bool has(FaultKind kind, int rank, const std::optional<Spot>& spot = {}) const;
  /// Crashes or hangs, if that is planted here.
  void disturb(int rank, const Spot& spot) const;
  /// The seconds since `began`, read after any rank's slow-down has made the caller wait.
  double stop_clock(double began, const Spot& spot) const;
  /// A note for each slow-down, since those give no finding to mark.
  std::vector<std::string> notes() const;

 private:
  struct Present {
    CheckFault fault;
    int rank;
    std::string host;

    bool strikes(FaultKind kind, const Spot& spot) const;
  };

  std::vector<Present> present_;
};

}  // namespace paceline::race
