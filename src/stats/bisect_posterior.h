#pragma once

#include <cstddef>
#include <vector>

#include "stats/sequential.h"

// These functions say where, in a row of places, one change for the worse lies. They are told neither how
// large the change is nor how noisy the probes are, and average over both.
namespace paceline::stats {

/// A Probe is one observation at a place: 1 for a failure and 0 for a pass, or else a cost.
struct Probe {
  std::size_t place = 0;
  double value = 0;
};

/// A Stretch is a run of places that no probe tells apart as the first bad one.
struct Stretch {
  std::size_t first = 0;
  std::size_t last = 0;
  /// The chance that the first bad place is one of these, given that there is a change.
  double chance = 0;
  /// If it is, the chances that the next probe looks bad at a good place, and at a bad one.
  double alarm_if_good = 0;
  double alarm_if_bad = 0;

  double chance_of_each() const { return chance / static_cast<double>(last - first + 1); }
};

/// A ChangePosterior is what the probes say about the change.
struct ChangePosterior {
  /// The chance that there is a change, which was one half before any probe.
  double differs = 0;
  /// They cover the places after the good end, up to the bad end, in order.
  std::vector<Stretch> stretches;
};

/// Locates a rise in the rate of failure. All probes lie from `good` to `bad`, and `good` < `bad`.
ChangePosterior locate_failures(const std::vector<Probe>& probes, std::size_t good, std::size_t bad);

/// Locates a rise in cost of more than `tolerance`. The probes are in the order of time, because the level
/// from which the cost rises may drift. A few of them may be outliers.
ChangePosterior locate_slowdown(const std::vector<Probe>& probes, std::size_t good, std::size_t bad,
                                double tolerance);

/// Returns, for each place up to the bad end, what a probe there is expected to say about where the change
/// lies, in nats.
std::vector<double> expected_information(const ChangePosterior& posterior);

/// Returns the e-value against "the later place is no worse", from pairs of probes in random order.
/// `case_only` counts the pairs in which the later place was the worse one.
double evidence_of_worse(Discordant pairs);

}  // namespace paceline::stats
