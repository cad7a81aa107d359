#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "trace/nanoseconds.h"

namespace paceline::trace::kineto {

/// A collective, reduced to what says whether another rank's is the same one.
struct Mark {
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  /// Equal for the parts of one sound collective.
  std::size_t signature = 0;
  /// All its parts are under way at some one moment.
  bool synchronising = false;
};

struct PairingRules {
  /// Both ranks ran on one host.
  bool same_clock = false;
  /// Worker threads may begin collectives in another order than they were issued.
  bool may_reorder = false;
};

struct Pairing {
  /// Places in the reference's list and in the other's.
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  /// The pairs' times bear out that the two ranks worked together.
  bool convincing = false;
};

/// Finds which collectives of two ranks are the same, where no number says so. Counting is not enough: each
/// rank's trace may begin at another point, and events get lost. Nor are times, since clocks differ. So both
/// are tried, and the pairing wins under which the ends keep the steadiest distance. Two that differ in
/// signature are paired only if their times leave no doubt. Both lists are in order of `begin`.
Pairing pair_up(const std::vector<Mark>& reference, const std::vector<Mark>& other, PairingRules rules);

}  // namespace paceline::trace::kineto
