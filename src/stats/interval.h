#pragma once

namespace paceline::stats {

/// One minus the confidence of every interval shown, and the chance of any false verdict of one kind.
inline constexpr double kAlpha = 0.05;

struct Interval {
  double low = 0;
  double high = 0;
};

}  // namespace paceline::stats
