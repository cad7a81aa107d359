#include "stats/rounding.h"

#include <algorithm>
#include <cmath>

namespace paceline::stats {

double rounding_deviation(const std::vector<double>& values) {
  constexpr int kMostPlaces = 18;
  for (int places = 0; places <= kMostPlaces; ++places) {
    const double scale = std::pow(10, places);
    const auto is_whole = [&](double value) {
      return std::abs(value * scale - std::round(value * scale)) <= 1e-12 * std::abs(value * scale);
    };
    if (std::ranges::all_of(values, is_whole)) return 1 / (scale * std::sqrt(12));
  }
  return 0;
}

}  // namespace paceline::stats
