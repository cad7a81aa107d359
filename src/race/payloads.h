#pragma once

#include <array>
#include <span>
#include <vector>

#include "race/plan.h"

namespace paceline::race {

using Bytes = std::span<const std::byte>;

/// Outputs are filled with this byte first. It makes a NaN in every type, and no payload holds one.
inline constexpr std::byte kPoison{0xFF};

/// One chunk of one rank's buffer, at one moment of the run.
struct Place {
  std::int64_t iteration = 0;
  int task = 0;
  Part part = Part::kOutput;
  int rank = 0;
  int chunk = 0;
};

/// The right contents of every buffer.
///
/// Each is a window on a pool of random numbers that all ranks derive from the seed; where the window lies
/// depends on the iteration, the task, the source and the destination. So filling is one copy and checking
/// is one comparison at any world size, and a GPU needs no kernel of ours.
class Payloads {
 public:
  enum Pool { kCopies, kTerms, kSums, kComputed, kPools };

  struct Window {
    Pool pool;
    std::size_t offset;
  };

  /// Holds the terms of sums for `rank` alone.
  Payloads(const Plan& plan, int rank, std::uint64_t seed);

  /// A layer's result is not derived but measured, once, before the run.
  void set_computed(Bytes result) { pools_[kComputed].assign(result.begin(), result.end()); }

  Bytes pool(Pool which) const { return pools_[which]; }
  /// Also defined for the two iterations before the first.
  Window window(const Place& place) const;
  Bytes at(const Place& place) const;

 private:
  const Plan& plan_;
  std::uint64_t positions_;
  std::array<std::vector<std::byte>, kPools> pools_;
};

}  // namespace paceline::race
