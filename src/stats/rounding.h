#pragma once

#include <vector>

namespace paceline::stats {

/// The deviation of the error made by rounding to the last decimal place that any of `values` uses. Printed
/// numbers may all be equal, and are still known no better than this.
double rounding_deviation(const std::vector<double>& values);

}  // namespace paceline::stats
