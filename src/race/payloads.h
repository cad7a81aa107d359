#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "race/schedule.h"

// This header says what every buffer should hold, and what is wrong with one that does not.
namespace paceline::race {

using Bytes = std::span<const std::byte>;

/// Outputs are filled with this byte first. It makes a NaN in every type, and no payload holds one.
inline constexpr std::byte kPoison{0xFF};

/// Place is one chunk of one rank's buffer, at one moment of the run.
struct Place {
  std::int64_t iteration = 0;
  int task = 0;
  Part part = Part::kOutput;
  int rank = 0;
  int chunk = 0;
};

/// Payloads holds the right contents of every buffer.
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
  Payloads(const Schedule& schedule, int rank, std::uint64_t seed);

  /// A layer's result is not derived but measured, once, before the run.
  void set_computed(Bytes result) { pools_[kComputed].assign(result.begin(), result.end()); }

  Bytes pool(Pool which) const { return pools_[which]; }
  /// Also defined for the two iterations before the first.
  Window window(const Place& place) const;
  Bytes at(const Place& place) const;

 private:
  const Schedule& schedule_;
  std::uint64_t positions_;
  std::array<std::vector<std::byte>, kPools> pools_;
};

/// Damage is what one rank saw to be wrong in one chunk.
struct Damage {
  Place place;
  /// bit_flip, dropped_write, stale, misroute, zeroed or wrong_value.
  std::string kind;
  /// Whose data it is, when it is stale or misrouted.
  std::string origin;
  /// Of the first wrong element, within the chunk.
  std::int64_t offset = 0;
  std::int64_t wrong_elements = 0;
  /// That element's bits.
  std::uint32_t expected = 0;
  std::uint32_t actual = 0;
  /// Equal for two ranks only when they hold the same wrong values in the same places.
  std::uint64_t digest = 0;
};

/// Nothing when `actual` is exactly what belongs at `place`.
std::optional<Damage> inspect(const Schedule& schedule, const Payloads& payloads, const Place& place,
                              Bytes actual);

Value to_value(const Damage& damage);
Damage damage_from(const Value& value);

}  // namespace paceline::race
