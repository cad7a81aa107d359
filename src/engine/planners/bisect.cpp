#include <algorithm>
#include <cmath>
#include <span>

#include "engine/bisect/bisect_evidence.h"
#include "engine/planners/planner.h"

namespace paceline::engine {
namespace {

/// The search between the ends starts once they are this likely to differ.
constexpr double kLikelyToDiffer = 0.8;
/// Duels start once one gap is this likely, since they also go on testing it.
constexpr double kLikelyGap = 0.6;
/// A case that has run is built already, or has its image pulled, which is worth some information.
constexpr double kBonusOfKnownCase = 1.12;
/// Past this share of its trials, a run first makes sure that it can at least give a range.
constexpr double kShareBeforeProof = 0.7;

Round duel_round(Gap gap, std::size_t width) {
  Round round;
  for (std::size_t pair = 0; pair < std::max<std::size_t>(width / 2, 1); ++pair)
    round.cases.insert(round.cases.end(), {gap.good, gap.bad});
  return round;
}

/// Guesses the chance that each case can be tested. Broken builds come in runs, so an untried case is the
/// more doubtful the nearer it is to a skipped one, and the longer that one's run is known to be.
std::vector<double> chances_to_run(const std::vector<CaseTally>& tallies) {
  std::vector<double> chances(tallies.size(), 1);
  for (const bool forwards : {true, false}) {
    double run = 0;
    double distance = 0;
    for (std::size_t step = 0; step < tallies.size(); ++step) {
      const std::size_t index = forwards ? step : tallies.size() - 1 - step;
      ++distance;
      if (tallies[index].is_skipped) {
        run = run > 0 ? run + distance : 2;
        distance = 0;
      } else if (tallies[index].told > 0) {
        run = 0;
      }
      if (run > 0) chances[index] *= distance / (distance + run);
    }
  }
  return chances;
}

/// One trial goes to the most informative case. Several cut the posterior into as many parts and one more,
/// with the middle cut at that case.
Round search_round(const BisectEvidence& evidence, std::size_t width) {
  const std::vector<double> information = stats::expected_information(evidence.posterior);
  std::vector<double> worth = chances_to_run(evidence.tallies);
  const auto best_by = [&](const auto& merit) {
    std::size_t best = evidence.ends.good;
    double most = -HUGE_VAL;
    for (std::size_t index = best; index <= evidence.ends.bad; ++index) {
      if (evidence.tallies[index].is_skipped || merit(index) <= most) continue;
      best = index;
      most = merit(index);
    }
    return best;
  };
  for (std::size_t index = 0; index < information.size(); ++index)
    worth[index] *= information[index] * (evidence.tallies[index].told > 0 ? kBonusOfKnownCase : 1);
  const std::size_t best = best_by([&](std::size_t index) { return worth[index]; });
  if (width == 1) return {.cases = {best}};

  const double middle = std::clamp(evidence.chance_of_bad[best], 0.3, 0.7);
  Round round;
  for (std::size_t cut = 1; cut <= width; ++cut) {
    const double share =
        std::pow(static_cast<double>(cut) / static_cast<double>(width + 1), -std::log2(middle));
    round.cases.push_back(
        best_by([&](std::size_t index) { return -std::abs(evidence.chance_of_bad[index] - share); }));
  }
  // The cuts may all fall on cases that are settled, when one gap has much of the chance.
  if (std::ranges::count(round.cases, best) == 0) round.cases[width / 2] = best;
  return round;
}

Round check_ends(const BisectEvidence& evidence, const Bisect& design, std::size_t width) {
  // While the last case only passes, more passes of the first say nothing.
  constexpr int kEnoughOfFirst = 8;
  const bool awaits_failure = !design.goal && evidence.tallies[evidence.ends.bad].failures.events == 0;
  if (awaits_failure && evidence.tallies[evidence.ends.good].told >= kEnoughOfFirst)
    return {.cases = std::vector(width, evidence.ends.bad)};
  return duel_round(evidence.ends, width);
}

/// Whether the round is one more trial of the case that had the last two.
bool only_repeats(const RunState& state, const Round& round) {
  const auto is_same = [&](const Trial& trial) { return trial.case_index == round.cases[0]; };
  return round.cases.size() == 1 && std::ranges::all_of(std::span(state.trials()).last(2), is_same);
}

}  // namespace

Round next_round(const RunState& state, const Bisect& design) {
  const auto budget = static_cast<std::size_t>(design.max_trials);
  const std::size_t spent = state.trials().size();
  if (!state.all_ended() || spent >= budget) return {};
  const BisectEvidence evidence = weigh_bisection(state, design);
  if (evidence.verdict != BisectEvidence::Verdict::kOpen) return {};

  const std::size_t width = std::min<std::size_t>(state.experiment().target.parallel(), budget - spent);
  const bool is_late = static_cast<double>(spent) > kShareBeforeProof * design.max_trials;
  const bool has_ends =
      std::min(evidence.tallies[evidence.ends.good].told, evidence.tallies[evidence.ends.bad].told) > 0;
  const Duels& at_gap = evidence.duels.at(evidence.likeliest);
  // A gap whose own duels keep showing nothing cannot prove the change, but the ends still may.
  const bool is_gap_barren = at_gap.steps.size() > 24 + evidence.duels.at(evidence.ends).steps.size();
  Round round;
  if (!has_ends || evidence.posterior.differs < kLikelyToDiffer) {
    round = check_ends(evidence, design, width);
  } else if (!evidence.is_change_proven && (is_late || is_gap_barren)) {
    round = duel_round(evidence.ends, width);
  } else if ((design.goal || !evidence.is_step_seen) &&
             evidence.chance_in(evidence.likeliest) >= kLikelyGap) {
    round = duel_round(evidence.likeliest, width);
  } else {
    round = search_round(evidence, width);
    // On machines that drift, more scores of one case say nothing without a fresh one to compare them with.
    if (design.goal && only_repeats(state, round))
      round.cases = {evidence.chance_of_bad[round.cases[0]] > 0.5 ? evidence.ends.good : evidence.ends.bad};
  }
  return round.cases.size() > budget - spent ? Round{} : round;
}

}  // namespace paceline::engine
