#pragma once

#include <string>
#include <vector>

#include "base/field.h"

namespace paceline::race {

/// An Aim confines a planted fault to a host, so that one config serves jobs on any nodes. A name fits a host
/// in full, or up to the host's first dot.
struct Aim {
  /// Any host when empty.
  std::string host;
  /// When given, the fault is only in jobs that have this host too.
  std::string peer;

  /// The ranks that the fault may strike, given each rank's host.
  std::vector<int> ranks_among(const std::vector<std::string>& hosts) const;
};

/// Reads the keys `host` and `peer` of a fault.
Aim read_aim(const Field& fault);
/// Reads a fault's key `probability`, which is 1 by default.
double read_probability(const Field& fault);

}  // namespace paceline::race
