#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "engine/run_state.h"
#include "stats/bisect_posterior.h"

// A bisection's planner and its result both start from what the trials prove, which this header works out.
//
// Two things must agree before a case is named. The posterior says where the change lies, and assumes a model
// of the noise. Pairs of trials in random order say that there is a change at all, and assume nothing: when
// no case is worse than another, they claim one in at most 5% of runs, however the machines drift.
namespace paceline::engine {

/// With this exit status a command says that its case cannot be tested, as it does under `git bisect run`.
inline constexpr int kCannotTestStatus = 125;
bool asks_to_be_skipped(const Outcome& outcome);

/// A CaseTally sums up one case's trials in complete rounds.
struct CaseTally {
  stats::Count failures;
  /// The goal's metric, from the trials that passed.
  std::vector<double> scores;
  /// How many trials said something about the case, and how many since the last of those did not.
  int told = 0;
  int silent = 0;
  /// The case cannot be built, started or measured, and runs no more.
  bool is_skipped = false;
};

/// A Gap is an earlier and a later case. If the first is good and the second bad, the change lies in it.
struct Gap {
  std::size_t good = 0;
  std::size_t bad = 0;

  auto operator<=>(const Gap&) const = default;
};

/// Duels are the pairs of trials in which a gap's two cases ran next to each other, in random order.
struct Duels {
  /// `case_only` counts those in which the later case was the worse one.
  stats::Discordant discordant;
  /// With a goal, how much more the later case cost in each, as a logarithm.
  std::vector<double> steps;
};

/// BisectEvidence is what a bisection's complete rounds prove.
struct BisectEvidence {
  enum class Verdict : std::uint8_t {
    kOpen,
    /// The change lies in `likeliest`.
    kLocated,
    /// The last case is worse, but the likeliest step is within the goal's tolerance.
    kGradual,
    kNoDifference,
    /// An end cannot be tested, nor can the cases next to it.
    kUntestable,
  };

  Verdict verdict = Verdict::kOpen;
  std::vector<CaseTally> tallies;
  /// The first and the last case that are not skipped. The fields below are empty for `kUntestable`.
  Gap ends;
  stats::ChangePosterior posterior;
  /// For each case, the chance that it or an earlier one is the first bad one.
  std::vector<double> chance_of_bad;
  /// Of the gaps with only skipped cases inside, the one that most likely holds the change.
  Gap likeliest;
  std::map<Gap, Duels> duels;
  /// Whether the duels prove that a later case is worse than an earlier one.
  bool is_change_proven = false;
  /// Whether, besides that, the duels of `likeliest` show the change themselves.
  bool is_step_seen = false;

  double chance_in(Gap gap) const { return chance_of_bad[gap.bad] - chance_of_bad[gap.good]; }
  /// Returns the gap that holds the change with a chance of 95%, and leaves as much out on each side.
  Gap credible_gap() const;
};

BisectEvidence weigh_bisection(const RunState& state, const Bisect& design);

}  // namespace paceline::engine
