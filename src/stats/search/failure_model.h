#pragma once

#include <vector>

#include "stats/search/kernel.h"

namespace paceline::stats {

/// The chance that each candidate works, from which of the `tried` settings did.
///
/// Memory grows steadily with each factor, so a failure warns off the settings beyond it as well as those
/// beside it. The model is a Gaussian process under a probit, fitted by expectation propagation.
std::vector<double> chances_of_working(const std::vector<Factor>& factors, const std::vector<Setting>& tried,
                                       const std::vector<bool>& worked,
                                       const std::vector<Setting>& candidates);

}  // namespace paceline::stats
