#include "stats/search/kernel.h"

#include <cmath>

namespace paceline::stats {
namespace {

/// Matern's of order 5/2.
double likeness(double distance) {
  const double scaled = std::sqrt(5.0) * distance;
  return (1 + scaled + scaled * scaled / 3) * std::exp(-scaled);
}

}  // namespace

Kernel::Kernel(const std::vector<Factor>& factors, const std::vector<Shape>& shapes, double interaction)
    : interaction_(interaction) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const auto [levels, ordered] = factors[i];
    const double weight = interaction * shapes[i].weight;
    std::vector<double>& table = by_distance_.emplace_back(levels, 1.0);
    table[0] += weight;
    for (int distance = 1; ordered && distance < levels; ++distance)
      table[distance] += weight * likeness(distance / shapes[i].reach / (levels - 1));
  }
}

}  // namespace paceline::stats
