#include "engine/planners/adaptive.h"

#include <algorithm>
#include <cmath>

#include "engine/planners/combinations.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {
namespace {

/// So many trials in a row that say nothing end a case.
constexpr std::size_t kPatience = 3;

bool may_be_a_partial_cure(const CaseCounts& counts, const CaseCounts& baseline) {
  // One partial cure in fifty is dropped by bad luck.
  constexpr double kFutility = 50;
  if (stats::log_evidence_of_futility(counts.discordant) >= std::log(kFutility)) return false;
  // When both always fail, no round tells them apart.
  return stats::anytime_rate_interval(counts.failures()).low <
         stats::anytime_rate_interval(baseline.failures()).high / 2;
}

/// A cure that looks too slow is worth a few more trials, which show whether it is masked.
bool speed_is_in_doubt(const RunState& state, std::size_t index) {
  constexpr int kMostBaselineFailures = 25;
  const auto time = time_ratio(state, index);
  return time && time->ratio.value > state.experiment().confound_threshold &&
         state.counts(index).discordant.baseline_only < kMostBaselineFailures;
}

template <typename IsOpen>
Round beside_baseline(const RunState& state, IsOpen is_wanted) {
  const Experiment& experiment = state.experiment();
  Round round;
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (index != experiment.baseline && can_run(state, index) && is_wanted(index))
      round.cases.push_back(index);
  }
  if (!round.cases.empty()) round.cases.push_back(experiment.baseline);
  return round;
}

bool never_scores(const RunState& state, std::size_t index) {
  const auto outcomes = state.outcomes(index);
  // A flaky case gets longer than one that passes without printing the metric.
  const bool tried =
      state.counts(index).passed >= static_cast<int>(kPatience) || outcomes.size() >= 2 * kPatience;
  return tried && metric_values(outcomes, state.experiment().goal->metric).empty();
}

}  // namespace

bool can_run(const RunState& state, std::size_t case_index) {
  const std::vector<std::size_t>& trials = state.trials_of(case_index);
  if (std::ssize(trials) >= state.experiment().max_trials) return false;
  const auto is_error = [&](std::size_t trial) {
    return state.trials()[trial].outcome->status == TrialStatus::kError;
  };
  return trials.size() < kPatience || !std::all_of(trials.end() - kPatience, trials.end(), is_error);
}

bool is_open(const RunState& state, std::size_t case_index) {
  switch (judge_sequentially(state, case_index).verdict) {
    case Verdict::kInconclusive:
      return state.counts(case_index).doubtful_errors < static_cast<int>(kPatience);
    case Verdict::kBetter:
      return speed_is_in_doubt(state, case_index);
    case Verdict::kNoFix:
      return state.experiment().partial_cures &&
             may_be_a_partial_cure(state.counts(case_index), state.baseline_counts());
    default:
      return false;
  }
}

Round triage_round(const RunState& state) {
  const Experiment& experiment = state.experiment();
  if (!can_run(state, experiment.baseline)) return {};
  if (state.baseline_counts().failed == 0) {
    const auto rate = failure_interval(state, experiment.baseline);
    if (rate && rate->high < experiment.give_up_below) return {};
    return {.cases = {experiment.baseline}};
  }
  Round round = beside_baseline(state, [&](std::size_t index) { return is_open(state, index); });
  return round.cases.empty() && looks_for_combinations(experiment) ? combination_round(state) : round;
}

Round goal_round(const RunState& state) {
  const Experiment& experiment = state.experiment();
  if (!can_run(state, experiment.baseline) || never_scores(state, experiment.baseline)) return {};
  if (experiment.cases.size() == 1) {
    // Nothing to compare: run as many as give the median an interval that assumes no distribution.
    constexpr int kEnough = 6;
    return state.baseline_counts().passed < kEnough ? Round{.cases = {experiment.baseline}} : Round{};
  }
  return beside_baseline(state, [&](std::size_t index) {
    return !never_scores(state, index) && judge_sequentially(state, index).verdict == Verdict::kInconclusive;
  });
}

}  // namespace paceline::engine
