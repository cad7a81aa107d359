#pragma once

#include <optional>
#include <string>

#include "race/payloads.h"

namespace paceline::race {

/// What one rank saw to be wrong in one chunk.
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
std::optional<Damage> inspect(const Plan& plan, const Payloads& payloads, const Place& place, Bytes actual);

Value to_value(const Damage& damage);
Damage damage_from(const Value& value);

}  // namespace paceline::race
