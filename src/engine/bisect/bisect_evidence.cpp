#include "engine/bisect/bisect_evidence.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "engine/search/scores.h"
#include "stats/summary.h"

namespace paceline::engine {
namespace {

/// The posterior must be surer than the stated 95%, since rates of failure may drift and its own do not.
constexpr double kSureOfGap = 0.97;
constexpr double kSureOfNoChange = 0.97;
/// After so many passes and no failure, a case fails less often than one time in ten, at 95%.
constexpr int kPassesOfSoundEnd = 29;
constexpr int kFewestTrialsOfEnd = 4;
constexpr std::size_t kMostSkippedAtEnd = 3;
constexpr std::size_t kDuelsOfSmallStep = 12;

std::span<const Trial> trials_in_complete_rounds(const RunState& state) {
  const std::vector<Trial>& trials = state.trials();
  const auto open = std::ranges::find_if(trials, [](const Trial& trial) { return !trial.outcome; });
  if (open == trials.end()) return trials;
  return {trials.begin(), std::ranges::find(trials, open->round, &Trial::round)};
}

/// Returns 1 for a failure and 0 for a pass, or with a goal the score. Nothing when the trial does not tell.
std::optional<double> reading_of(const Outcome& outcome, const Bisect& design) {
  if (outcome.status == TrialStatus::kError || asks_to_be_skipped(outcome)) return std::nullopt;
  if (design.goal) return score_of(outcome, *design.goal);
  return outcome.status == TrialStatus::kFailed ? 1 : 0;
}

void tally_trial(const Outcome& outcome, std::optional<double> reading, const Bisect& design,
                 CaseTally& tally) {
  constexpr int kMostSilent = 3;
  if (outcome.status != TrialStatus::kError && !asks_to_be_skipped(outcome)) {
    tally.failures.events += outcome.status == TrialStatus::kFailed ? 1 : 0;
    ++tally.failures.trials;
  }
  if (reading) {
    if (design.goal) tally.scores.push_back(*reading);
    ++tally.told;
    tally.silent = 0;
    return;
  }
  ++tally.silent;
  // A broken build will break again, whereas a lost node or a crash may not come back.
  const bool is_broken = asks_to_be_skipped(outcome) ||
                         (outcome.status == TrialStatus::kError && outcome.cause == Cause::kUserError);
  tally.is_skipped |= tally.silent >= kMostSilent || (is_broken && tally.told == 0);
}

/// Turns scores into costs whose differences are relative changes, and in which more is worse.
void turn_into_costs(const Goal& goal, std::vector<std::optional<double>>& readings) {
  double largest = 0;
  bool are_positive = true;
  for (const auto& score : readings) {
    largest = std::max(largest, std::abs(score.value_or(0)));
    are_positive &= score.value_or(1) > 0;
  }
  for (auto& score : readings) {
    if (score)
      score = -sign_of(goal) * (are_positive ? std::log(*score) : largest > 0 ? *score / largest : 0);
  }
}

/// Nothing when too many cases at an end are skipped, which is more likely a fault of the job than theirs.
std::optional<Gap> testable_ends(const std::vector<CaseTally>& tallies) {
  Gap ends{0, tallies.size() - 1};
  while (ends.good < ends.bad && tallies[ends.good].is_skipped) ++ends.good;
  while (ends.good < ends.bad && tallies[ends.bad].is_skipped) --ends.bad;
  if (ends.good == ends.bad || std::max(ends.good, tallies.size() - 1 - ends.bad) >= kMostSkippedAtEnd)
    return std::nullopt;
  return ends;
}

void find_likeliest_gap(BisectEvidence& evidence) {
  evidence.chance_of_bad.assign(evidence.tallies.size(), 1);
  std::fill_n(evidence.chance_of_bad.begin(), evidence.ends.good + 1, 0);
  std::size_t good = evidence.ends.good;
  for (const stats::Stretch& stretch : evidence.posterior.stretches) {
    for (std::size_t index = stretch.first; index <= stretch.last; ++index) {
      evidence.chance_of_bad[index] = evidence.chance_of_bad[index - 1] + stretch.chance_of_each();
      if (evidence.tallies[index].is_skipped) continue;
      if (evidence.chance_in({good, index}) > evidence.chance_in(evidence.likeliest))
        evidence.likeliest = {good, index};
      good = index;
    }
  }
}

/// Rounds are shuffled, so which of two neighbouring trials has the later case is a fair coin, whatever
/// happens to the machines meanwhile. Returns the duels of the inner gaps in series. A new series starts with
/// the next gap once a duel has gone the wrong way, since the last gap was then probably the wrong one.
std::vector<stats::Discordant> hold_duels(std::span<const Trial> trials,
                                          const std::vector<std::optional<double>>& readings,
                                          BisectEvidence& evidence) {
  std::vector<stats::Discordant> series(1);
  Gap previous;
  for (std::size_t i = 0; i + 1 < trials.size(); ++i) {
    if (trials[i].round != trials[i + 1].round) continue;
    const bool ascends = trials[i].case_index < trials[i + 1].case_index;
    const std::size_t earlier = ascends ? i : i + 1;
    const std::size_t later = ascends ? i + 1 : i;
    ++i;
    const Gap gap{trials[earlier].case_index, trials[later].case_index};
    if (gap.good == gap.bad || !readings[earlier] || !readings[later]) continue;
    if (gap != evidence.ends) {
      const auto inside = std::span(evidence.tallies).subspan(gap.good + 1, gap.bad - gap.good - 1);
      if (!std::ranges::all_of(inside, &CaseTally::is_skipped)) continue;
      if (std::exchange(previous, gap) != gap && series.back().baseline_only > 0) series.emplace_back();
    }
    Duels& duels = evidence.duels[gap];
    const double step = duels.steps.emplace_back(*readings[later] - *readings[earlier]);
    if (step == 0) continue;
    const auto worse = step > 0 ? &stats::Discordant::case_only : &stats::Discordant::baseline_only;
    ++(duels.discordant.*worse);
    if (gap != evidence.ends) ++(series.back().*worse);
  }
  return series;
}

/// Each series gets a share of one bet, which also rides on the ends' duels. A gap that proves wrong thus
/// loses only its share, and the sum remains an e-value.
bool proves_change(const std::vector<stats::Discordant>& series, BisectEvidence& evidence) {
  const stats::Discordant of_ends = evidence.duels[evidence.ends].discordant;
  double unspent = 1;
  double total = 0;
  for (const stats::Discordant& own : series) {
    const double share = unspent * 0.77;
    total += share * stats::evidence_of_worse(
                         {of_ends.baseline_only + own.baseline_only, of_ends.case_only + own.case_only});
    unspent -= share;
  }
  return total + unspent * stats::evidence_of_worse(of_ends) >= 1 / stats::kAlpha;
}

bool shows_no_difference(const BisectEvidence& evidence, const Bisect& design) {
  const CaseTally& first = evidence.tallies[evidence.ends.good];
  const CaseTally& last = evidence.tallies[evidence.ends.bad];
  if (std::min(first.told, last.told) < kFewestTrialsOfEnd) return false;
  if (!design.goal && last.failures.events == 0) return last.told >= kPassesOfSoundEnd;
  return evidence.posterior.differs <= 1 - kSureOfNoChange;
}

void reach_verdict(const Bisect& design, BisectEvidence& evidence) {
  using Verdict = BisectEvidence::Verdict;
  // Two duels that agree reach this, and more must when some disagree.
  constexpr double kEvidenceOfStep = 3;
  const Duels& own = evidence.duels[evidence.likeliest];
  const bool is_small =
      design.goal && (own.steps.empty() || stats::median(own.steps) < std::log1p(design.goal->tolerance));
  evidence.is_step_seen =
      evidence.is_change_proven && !is_small && stats::evidence_of_worse(own.discordant) >= kEvidenceOfStep;
  const bool is_sure = evidence.posterior.differs * evidence.chance_in(evidence.likeliest) >= kSureOfGap;
  if (is_sure && evidence.is_step_seen) {
    evidence.verdict = Verdict::kLocated;
  } else if (shows_no_difference(evidence, design)) {
    evidence.verdict = Verdict::kNoDifference;
  } else if (is_sure && is_small && evidence.is_change_proven && own.steps.size() >= kDuelsOfSmallStep) {
    evidence.verdict = Verdict::kGradual;
  }
}

}  // namespace

bool asks_to_be_skipped(const Outcome& outcome) {
  return outcome.status == TrialStatus::kFailed && outcome.exit == ExitStatus{.code = kCannotTestStatus};
}

Gap BisectEvidence::credible_gap() const {
  Gap gap = ends;
  while (chance_of_bad[gap.good + 1] <= stats::kAlpha / 2) ++gap.good;
  while (chance_of_bad[gap.bad - 1] >= 1 - stats::kAlpha / 2) --gap.bad;
  return gap;
}

BisectEvidence weigh_bisection(const RunState& state, const Bisect& design) {
  BisectEvidence evidence{.tallies = std::vector<CaseTally>(state.case_count())};
  const std::span<const Trial> trials = trials_in_complete_rounds(state);
  std::vector<std::optional<double>> readings;
  for (const Trial& trial : trials) {
    readings.push_back(reading_of(*trial.outcome, design));
    tally_trial(*trial.outcome, readings.back(), design, evidence.tallies[trial.case_index]);
  }
  const std::optional<Gap> ends = testable_ends(evidence.tallies);
  if (!ends) {
    evidence.verdict = BisectEvidence::Verdict::kUntestable;
    return evidence;
  }
  evidence.ends = *ends;
  if (design.goal) turn_into_costs(*design.goal, readings);
  std::vector<stats::Probe> probes;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    const std::size_t index = trials[i].case_index;
    if (readings[i] && index >= ends->good && index <= ends->bad) probes.push_back({index, *readings[i]});
  }
  evidence.posterior =
      design.goal ? stats::locate_slowdown(probes, ends->good, ends->bad, std::log1p(design.goal->tolerance))
                  : stats::locate_failures(probes, ends->good, ends->bad);
  find_likeliest_gap(evidence);
  evidence.is_change_proven = proves_change(hold_duels(trials, readings, evidence), evidence);
  reach_verdict(design, evidence);
  return evidence;
}

}  // namespace paceline::engine
