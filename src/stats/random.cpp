#include "stats/random.h"

#include <cmath>
#include <numbers>

namespace paceline::stats {

std::uint64_t mix(std::uint64_t seed, std::string_view text) {
  for (const char c : text) seed = mix(seed, std::uint64_t{static_cast<unsigned char>(c)});
  return mix(seed, std::uint64_t{text.size()});
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

}  // namespace paceline::stats
