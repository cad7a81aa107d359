#include "engine/planners/adaptive.h"

#include <algorithm>
#include <cmath>

#include "engine/planners/combinations.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {
namespace {

/// So many trials in a row that say nothing end a case.
constexpr std::size_t kPatience = 3;

bool may_be_a_partial_cure(const Tally& tally, const Tally& baseline) {
  // One partial cure in fifty is dropped by bad luck.
  constexpr double kFutility = 50;
  if (stats::log_evidence_of_futility(tally.discordant) >= std::log(kFutility)) return false;
  // When both always fail, no round tells them apart.
  return stats::anytime_rate_interval(tally.failures()).low <
         stats::anytime_rate_interval(baseline.failures()).high / 2;
}

/// A cure that looks too slow is worth a few more trials, which show whether it is masked.
bool speed_is_in_doubt(const History& history, std::size_t index) {
  constexpr int kMostBaselineFailures = 25;
  const auto time = time_ratio(history, index);
  return time && time->ratio.value > history.experiment().confound_threshold &&
         history.tally(index).discordant.baseline_only < kMostBaselineFailures;
}

template <typename IsOpen>
Round beside_baseline(const History& history, IsOpen is_wanted) {
  const Experiment& experiment = history.experiment();
  Round round;
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (index != experiment.baseline && can_run(history, index) && is_wanted(index))
      round.cases.push_back(index);
  }
  if (!round.cases.empty()) round.cases.push_back(experiment.baseline);
  return round;
}

bool never_scores(const History& history, std::size_t index) {
  const auto outcomes = history.outcomes(index);
  // A flaky case gets longer than one that passes without printing the metric.
  const bool tried =
      history.tally(index).passed >= static_cast<int>(kPatience) || outcomes.size() >= 2 * kPatience;
  return tried && metric_values(outcomes, history.experiment().goal->metric).empty();
}

}  // namespace

bool can_run(const History& history, std::size_t case_index) {
  const std::vector<std::size_t>& trials = history.trials_of(case_index);
  if (std::ssize(trials) >= history.experiment().max_trials) return false;
  const auto is_error = [&](std::size_t trial) {
    return history.trials()[trial].outcome->status == TrialStatus::kError;
  };
  return trials.size() < kPatience || !std::all_of(trials.end() - kPatience, trials.end(), is_error);
}

bool is_open(const History& history, std::size_t case_index) {
  switch (judge_sequentially(history, case_index).verdict) {
    case Verdict::kInconclusive:
      return history.tally(case_index).doubtful_errors < static_cast<int>(kPatience);
    case Verdict::kBetter:
      return speed_is_in_doubt(history, case_index);
    case Verdict::kNoFix:
      return history.experiment().partial_cures &&
             may_be_a_partial_cure(history.tally(case_index), history.baseline_tally());
    default:
      return false;
  }
}

Round triage_round(const History& history) {
  const Experiment& experiment = history.experiment();
  if (!can_run(history, experiment.baseline)) return {};
  if (history.baseline_tally().failed == 0) {
    const auto rate = failure_interval(history, experiment.baseline);
    if (rate && rate->high < experiment.give_up_below) return {};
    return {.cases = {experiment.baseline}};
  }
  Round round = beside_baseline(history, [&](std::size_t index) { return is_open(history, index); });
  return round.cases.empty() && looks_for_combinations(experiment) ? combination_round(history) : round;
}

Round goal_round(const History& history) {
  const Experiment& experiment = history.experiment();
  if (!can_run(history, experiment.baseline) || never_scores(history, experiment.baseline)) return {};
  if (experiment.cases.size() == 1) {
    // Nothing to compare: run as many as give the median an interval that assumes no distribution.
    constexpr int kEnough = 6;
    return history.baseline_tally().passed < kEnough ? Round{.cases = {experiment.baseline}} : Round{};
  }
  return beside_baseline(history, [&](std::size_t index) {
    return !never_scores(history, index) &&
           judge_sequentially(history, index).verdict == Verdict::kInconclusive;
  });
}

}  // namespace paceline::engine
