#include "engine/verdicts/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/lists.h"
#include "engine/search/scores.h"
#include "experiment/settings/metric.h"
#include "stats/ratios.h"

namespace paceline::engine {
namespace {

using stats::kAlpha;

constexpr double kShareForCombinations = 0.15;

double comparisons(const Experiment& experiment) {
  return static_cast<double>(std::max<std::size_t>(experiment.cases.size() - 1, 1));
}

/// The share of the error rate that a screen's survivor gets when `earlier` others have met the baseline. The
/// first is nearly always the only one, and with its share five failures of the baseline prove a cure. The
/// shares add up to 1.
double survivor_share(int earlier) {
  constexpr double kFirstShare = 0.75;
  return earlier == 0 ? kFirstShare : (1 - kFirstShare) / earlier / (earlier + 1);
}

/// Each further combination that meets the baseline gets half of what is left, so the sum stays bounded.
double sequential_level(const RunState& state, std::size_t index) {
  const Experiment& experiment = state.experiment();
  const std::optional<int>& earlier = state.counts(index).confirmation;
  const double reserved = looks_for_combinations(experiment) ? kShareForCombinations * kAlpha : 0;
  if (!earlier) return (kAlpha - reserved) / comparisons(experiment);
  return state.combination_at(index) != nullptr ? std::ldexp(reserved, -(*earlier + 1))
                                                : (kAlpha - reserved) * survivor_share(*earlier);
}

int whole_trials(double trials, int so_far) {
  return static_cast<int>(
      std::clamp<double>(std::ceil(trials), so_far + 1, std::max(kMaxTrials, so_far + 1)));
}

Verdict better_or_masked(const RunState& state, std::size_t index) {
  const auto time = time_ratio(state, index);
  const bool surely_slower =
      time && time->ratio.interval && time->ratio.interval->low > state.experiment().confound_threshold;
  return surely_slower ? Verdict::kMasked : Verdict::kBetter;
}

/// For a case that is shown neither better nor worse. Nothing when only more trials can tell.
std::optional<Verdict> without_difference(const CaseCounts& counts, const CaseCounts& baseline) {
  if (baseline.failures().trials == 0 || (counts.errors > 0 && counts.failures().trials == 0))
    return Verdict::kInconclusive;
  // A case that fails beside a clean baseline may be worse, and has certainly reproduced something.
  if (baseline.failed == 0) return counts.failed == 0 ? std::optional(Verdict::kNotReproduced) : std::nullopt;
  if (counts.failed > 0) return Verdict::kNoFix;
  return counts.doubtful_errors > 0 ? std::optional(Verdict::kInconclusive) : std::nullopt;
}

/// The failure rate that more trials would have to tell from none.
double rate_in_question(const CaseCounts& counts, const CaseCounts& baseline) {
  return (baseline.failed > 0 ? baseline : counts).failures().rate();
}

/// `ratio` is that of the typical trials among `values` and `reference`.
Judgement judge_goal(const Goal& goal, std::optional<stats::Estimate> ratio,
                     const std::vector<double>& values, const std::vector<double>& reference, int trials) {
  if (!ratio) return {};
  ratio = stats::weigh_slow_trials(*ratio, values, reference, sign_of(goal));
  Judgement judgement{.goal_ratio = ratio};
  if (!ratio->interval) {
    // The spread is not known yet; this many trials show it.
    constexpr int kEnoughForAnInterval = 6;
    judgement.trials_needed = std::max(trials + 1, kEnoughForAnInterval);
    return judgement;
  }
  judgement.verdict = verdict_on_ratio(goal, *ratio);
  if (judgement.verdict == Verdict::kInconclusive) {
    const auto [low, high] = *ratio->interval;
    const double effect = std::abs(ratio->value - 1);
    const double radius = low > 0 ? std::log(high / low) / 2 : (high - low) / 2;
    judgement.trials_needed =
        whole_trials(trials * std::pow(radius / std::max(effect, goal.tolerance - effect), 2), trials);
  }
  return judgement;
}

/// A case's outcomes from the rounds that the `other` was in too: outside them, drift could pass for an
/// effect.
std::vector<const Outcome*> outcomes_beside(const RunState& state, std::size_t index, std::size_t other) {
  std::vector<const Outcome*> outcomes = state.outcomes(index);
  outcomes.resize(std::min(outcomes.size(), state.outcomes(other).size()));
  return outcomes;
}

stats::Count failures_among(const std::vector<const Outcome*>& outcomes, bool with_doubtful_errors) {
  stats::Count count;
  for (const Outcome* outcome : outcomes) {
    const bool failed =
        outcome->status == TrialStatus::kFailed || (with_doubtful_errors && is_doubtful_error(*outcome));
    if (failed) ++count.events;
    if (failed || outcome->status == TrialStatus::kPassed) ++count.trials;
  }
  return count;
}

Judgement judge_fixed_goal(const RunState& state, std::size_t index) {
  const Experiment& experiment = state.experiment();
  const Goal& goal = *experiment.goal();
  const auto values = metric_values(outcomes_beside(state, index, experiment.baseline), goal.metric);
  const auto reference = metric_values(outcomes_beside(state, experiment.baseline, index), goal.metric);
  const auto ratio = stats::ratio_estimate(values, reference, kAlpha / comparisons(experiment));
  return judge_goal(goal, ratio, values, reference, state.counts(index).trials());
}

std::vector<Judgement> judge_fixed_rates(const RunState& state) {
  const Experiment& experiment = state.experiment();
  const CaseCounts& baseline = state.baseline_counts();
  std::vector<std::size_t> others;
  std::vector<double> p_better;
  std::vector<double> p_worse;
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    if (index == experiment.baseline) continue;
    others.push_back(index);
    const auto own = outcomes_beside(state, index, experiment.baseline);
    const stats::Count usual = failures_among(outcomes_beside(state, experiment.baseline, index), false);
    p_better.push_back(stats::p_fewer(failures_among(own, true), usual));
    p_worse.push_back(stats::p_fewer(usual, failures_among(own, false)));
  }
  const std::vector<bool> better = stats::holm_rejections(p_better);
  const std::vector<bool> worse = stats::holm_rejections(p_worse);
  std::map<double, std::optional<int>> needed_by_rate;
  const auto needed_for = [&](const CaseCounts& counts) {
    const double rate = rate_in_question(counts, baseline);
    if (!needed_by_rate.contains(rate))
      needed_by_rate[rate] = stats::trials_to_show_cure(rate, kAlpha / comparisons(experiment));
    return needed_by_rate[rate];
  };

  std::vector<Judgement> judgements(state.case_count());
  for (std::size_t i = 0; i < others.size(); ++i) {
    const CaseCounts& counts = state.counts(others[i]);
    Judgement& judgement = judgements[others[i]];
    if (better[i]) {
      judgement.verdict = better_or_masked(state, others[i]);
    } else if (worse[i]) {
      judgement.verdict = Verdict::kWorse;
    } else if (const auto verdict = without_difference(counts, baseline)) {
      judgement.verdict = *verdict;
    } else if (const auto needed = needed_for(counts)) {
      judgement.trials_needed = whole_trials(*needed, counts.trials());
    }
  }
  return judgements;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames = {
      "baseline", "better", "masked", "worse",    "no-fix", "inconclusive", "not-reproduced",
      "faster",   "slower", "same",   "baseline", "worse",  "not-compared", "cleared-in-group"};
  return kNames[static_cast<std::size_t>(verdict)];
}

Verdict verdict_on_ratio(const Goal& goal, const stats::Estimate& ratio) {
  if (!ratio.interval) return Verdict::kInconclusive;
  const auto [low, high] = *ratio.interval;
  if (low >= 1 - goal.tolerance && high <= 1 + goal.tolerance) return Verdict::kSame;
  if (low <= 1 && high >= 1) return Verdict::kInconclusive;
  return (low > 1) == (goal.direction == Direction::kHigherIsBetter) ? Verdict::kFaster : Verdict::kSlower;
}

bool stops_early(const Experiment& experiment) {
  const auto* fixed = std::get_if<Fixed>(&experiment.design);
  return fixed != nullptr ? fixed->stop_after.has_value()
                          : !std::holds_alternative<Listed>(experiment.design);
}

bool looks_for_combinations(const Experiment& experiment) {
  const auto* triage = std::get_if<Triage>(&experiment.design);
  return triage != nullptr && triage->combinations && experiment.cases.size() > 2;
}

std::vector<double> metric_values(const std::vector<const Outcome*>& outcomes, const std::string& metric,
                                  bool with_failures) {
  std::vector<double> values;
  for (const Outcome* outcome : outcomes) {
    const bool counts =
        outcome->status == TrialStatus::kPassed || (with_failures && outcome->status == TrialStatus::kFailed);
    if (const auto value = outcome->metric(metric); value && counts) values.push_back(*value);
  }
  return values;
}

std::optional<stats::Interval> failure_interval(const RunState& state, std::size_t case_index) {
  const stats::Count count = state.counts(case_index).failures();
  if (count.trials == 0) return std::nullopt;
  return stops_early(state.experiment()) ? stats::anytime_rate_interval(count) : stats::rate_interval(count);
}

std::optional<TimeRatio> time_ratio(const RunState& state, std::size_t case_index) {
  const auto own = state.outcomes(case_index);
  const auto reference = state.outcomes(state.experiment().baseline);
  const auto ratio_of = [&](const std::string& metric, bool with_failures) {
    return stats::ratio_estimate(metric_values(own, metric, with_failures),
                                 metric_values(reference, metric, with_failures));
  };
  for (const std::string& metric : {steady_name(kStepTimeMetric), std::string(kStepTimeMetric)}) {
    // A failed trial's steps were real steps, whereas its wall time was cut short.
    auto steps = ratio_of(metric, false);
    if (!steps || !steps->interval) steps = ratio_of(metric, true);
    if (steps) return TimeRatio{*steps, true};
  }
  const auto wall = ratio_of(kWallTimeMetric, false);
  return wall ? std::optional(TimeRatio{*wall, false}) : std::nullopt;
}

Judgement judge_sequentially(const RunState& state, std::size_t case_index) {
  const Experiment& experiment = state.experiment();
  const CaseCounts& counts = state.counts(case_index);
  const double level = sequential_level(state, case_index);
  if (experiment.goal()) {
    using Pair = std::pair<double, double>;
    return judge_goal(*experiment.goal(), stats::anytime_ratio_estimate(counts.scores, level),
                      mapped(counts.scores, &Pair::first), mapped(counts.scores, &Pair::second),
                      counts.trials());
  }

  const double threshold = -std::log(level);
  const auto* triage = std::get_if<Triage>(&experiment.design);
  const bool complete_only = triage != nullptr && !triage->partial_cures;
  const stats::Discordant at_worst = {counts.discordant.baseline_only,
                                      counts.discordant.case_only + counts.doubtful_alone};
  const double evidence =
      complete_only ? stats::log_evidence_of_cure(at_worst) : stats::log_evidence_of_fewer(at_worst);
  if (evidence >= threshold && (!complete_only || counts.failed == 0))
    return {better_or_masked(state, case_index)};
  const double evidence_of_more = stats::log_evidence_of_fewer(counts.discordant.swapped());
  if (evidence_of_more >= threshold) return {Verdict::kWorse};
  const CaseCounts& baseline = state.baseline_counts();
  if (const auto verdict = without_difference(counts, baseline)) return {*verdict};
  const double failures_needed =
      std::ceil((threshold - (baseline.failed > 0 ? evidence : evidence_of_more)) / std::log(2));
  return {.trials_needed = whole_trials(
              counts.trials() + failures_needed / rate_in_question(counts, baseline), counts.trials())};
}

std::vector<Judgement> judge_cases(const RunState& state) {
  const Experiment& experiment = state.experiment();
  std::vector<Judgement> judgements;
  if (stops_early(experiment) || experiment.goal()) {
    const auto judge = stops_early(experiment) ? judge_sequentially : judge_fixed_goal;
    for (std::size_t index = 0; index < state.case_count(); ++index)
      judgements.push_back(judge(state, index));
  } else {
    judgements = judge_fixed_rates(state);
  }
  judgements[experiment.baseline] = {Verdict::kBaseline};
  return judgements;
}

}  // namespace paceline::engine
