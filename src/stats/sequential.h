#pragma once

#include <optional>
#include <vector>

#include "stats/rates.h"

// Tests and intervals that stay valid when one looks after every round and stops at will.
//
// Each rests on an e-value: a bet against the null hypothesis whose expected growth under it is at most 1.
// By Ville's inequality the chance that such a bet ever reaches 1/alpha is at most alpha.
namespace paceline::stats {

/// Discordant counts the rounds in which just one of a case and the baseline failed. If the case makes no
/// difference, each is a fair coin, however the failure rate drifts, because the order within a round is
/// random.
struct Discordant {
  int baseline_only = 0;
  int case_only = 0;

  Discordant swapped() const { return {case_only, baseline_only}; }
};

/// Log e-values against "the case fails no less". The first stakes nearly all on a complete cure: it doubles
/// with each failure of the baseline alone, and is all but lost with one of the case alone.
double log_evidence_of_cure(Discordant rounds);
double log_evidence_of_fewer(Discordant rounds);

/// Log e-value against "the case cuts the odds of failure to a sixth or less".
double log_evidence_of_futility(Discordant rounds);

Interval anytime_rate_interval(Count count, double alpha = kAlpha);

/// For the mean of normal values of unknown spread (the sequential t-test with a normal mixture). Nothing
/// while there are too few values to bound it.
std::optional<Interval> anytime_mean_interval(const std::vector<double>& values, double alpha);

}  // namespace paceline::stats
