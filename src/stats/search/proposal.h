#pragma once

#include <optional>
#include <vector>

#include "stats/random.h"
#include "stats/search/gaussian_process.h"

namespace paceline::stats {

/// A Visit is a setting that was tried, with its result.
struct Visit {
  Setting setting;
  /// Higher is better. Nothing when it failed.
  std::optional<double> merit;
};

/// An Effort bounds the work of one proposal, which grows with the cube of the visits that a model learns
/// from.
struct Effort {
  /// The most visits from which the score model predicts. The other bounds apply only beyond so many.
  std::size_t modelled = 120;
  /// The most of those from which it learns its own shape, which takes it hundreds of fits.
  std::size_t fitted = 60;
  /// The most visits from which the model of failures learns.
  std::size_t classified = 60;
  /// The most candidates that all the score model's processes weigh.
  std::size_t shortlisted = 300;
};

/// Up to `count` of the `candidates` to try next, side by side with those that are `running`: first far
/// apart, and then by the gain that each promises times its chance of working.
std::vector<Setting> propose(const std::vector<Factor>& factors, const std::vector<Visit>& visits,
                             const std::vector<Setting>& running, std::vector<Setting> candidates,
                             std::size_t count, Random& random, Effort effort = {});

/// For each factor, its share of the changes in merit that follow from changing one factor of a setting that
/// worked. Empty when the visits are too few to tell.
std::vector<double> factor_shares(const std::vector<Factor>& factors, const std::vector<Visit>& visits,
                                  Random& random);

}  // namespace paceline::stats
