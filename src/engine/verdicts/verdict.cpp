#include "engine/verdicts/verdict.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "engine/search/scores.h"
#include "experiment/settings/metric.h"
#include "stats/slow_trials.h"

namespace paceline::engine {
namespace {

using stats::kAlpha;

constexpr double kShareForCombinations = 0.15;

double comparisons(const Experiment& experiment) {
  return static_cast<double>(std::max<std::size_t>(experiment.cases.size() - 1, 1));
}

/// Each further combination that meets the baseline gets half of what is left, so the sum stays bounded.
double sequential_level(const History& history, const Tally& tally) {
  const Experiment& experiment = history.experiment();
  const double reserved = looks_for_combinations(experiment) ? kShareForCombinations * kAlpha : 0;
  if (tally.confirmation) return std::ldexp(reserved, -(*tally.confirmation + 1));
  return (kAlpha - reserved) / comparisons(experiment);
}

int whole_trials(double trials, int so_far) {
  return static_cast<int>(
      std::clamp<double>(std::ceil(trials), so_far + 1, std::max(kMaxTrials, so_far + 1)));
}

Verdict better_or_masked(const History& history, std::size_t index) {
  const auto time = time_ratio(history, index);
  const bool surely_slower =
      time && time->ratio.interval && time->ratio.interval->low > history.experiment().confound_threshold;
  return surely_slower ? Verdict::kMasked : Verdict::kBetter;
}

/// For a case that is shown neither better nor worse. Nothing when only more trials can tell.
std::optional<Verdict> without_difference(const Tally& tally, const Tally& baseline) {
  if (baseline.failures().trials == 0 || (tally.errors > 0 && tally.failures().trials == 0))
    return Verdict::kInconclusive;
  // A case that fails beside a clean baseline may be worse, and has certainly reproduced something.
  if (baseline.failed == 0) return tally.failed == 0 ? std::optional(Verdict::kNotReproduced) : std::nullopt;
  if (tally.failed > 0) return Verdict::kNoFix;
  return tally.doubtful_errors > 0 ? std::optional(Verdict::kInconclusive) : std::nullopt;
}

/// The failure rate that more trials would have to tell from none.
double rate_in_question(const Tally& tally, const Tally& baseline) {
  return (baseline.failed > 0 ? baseline : tally).failures().rate();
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

/// A case's outcomes and the baseline's, from the rounds that both were in: outside them, drift could pass
/// for an effect.
struct Sides {
  std::vector<const Outcome*> own;
  std::vector<const Outcome*> baseline;
};

Sides shared_rounds(const History& history, std::size_t index) {
  Sides sides{history.outcomes(index), history.outcomes(history.experiment().baseline)};
  const std::size_t rounds = std::min(sides.own.size(), sides.baseline.size());
  sides.own.resize(rounds);
  sides.baseline.resize(rounds);
  return sides;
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

std::vector<Judgement> judge_fixed_goal(const History& history) {
  const Experiment& experiment = history.experiment();

  std::vector<Judgement> judgements;
  for (std::size_t index = 0; index < history.case_count(); ++index) {
    const Sides sides = shared_rounds(history, index);
    const auto values = metric_values(sides.own, experiment.goal->metric);
    const auto reference = metric_values(sides.baseline, experiment.goal->metric);
    judgements.push_back(judge_goal(
        *experiment.goal, stats::ratio_estimate(values, reference, kAlpha / comparisons(experiment)), values,
        reference, history.tally(index).trials()));
  }
  return judgements;
}

std::vector<Judgement> judge_fixed_rates(const History& history) {
  const Experiment& experiment = history.experiment();
  const Tally& baseline = history.baseline_tally();
  std::vector<std::size_t> others;
  std::vector<double> p_better;
  std::vector<double> p_worse;
  for (std::size_t index = 0; index < history.case_count(); ++index) {
    if (index == experiment.baseline) continue;
    others.push_back(index);
    const Sides sides = shared_rounds(history, index);
    const stats::Count usual = failures_among(sides.baseline, false);
    p_better.push_back(stats::p_fewer(failures_among(sides.own, true), usual));
    p_worse.push_back(stats::p_fewer(usual, failures_among(sides.own, false)));
  }
  const std::vector<bool> better = stats::holm_rejections(p_better);
  const std::vector<bool> worse = stats::holm_rejections(p_worse);
  std::map<double, std::optional<int>> needed_by_rate;
  const auto needed_for = [&](const Tally& tally) {
    const double rate = rate_in_question(tally, baseline);
    if (!needed_by_rate.contains(rate))
      needed_by_rate[rate] = stats::trials_to_show_cure(rate, kAlpha / comparisons(experiment));
    return needed_by_rate[rate];
  };

  std::vector<Judgement> judgements(history.case_count());
  for (std::size_t i = 0; i < others.size(); ++i) {
    const Tally& tally = history.tally(others[i]);
    Judgement& judgement = judgements[others[i]];
    if (better[i]) {
      judgement.verdict = better_or_masked(history, others[i]);
    } else if (worse[i]) {
      judgement.verdict = Verdict::kWorse;
    } else if (const auto verdict = without_difference(tally, baseline)) {
      judgement.verdict = *verdict;
    } else if (const auto needed = needed_for(tally)) {
      judgement.trials_needed = whole_trials(*needed, tally.trials());
    }
  }
  return judgements;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames = {"baseline",     "better",         "masked", "worse",  "no-fix",
                                 "inconclusive", "not-reproduced", "faster", "slower", "same"};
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
  return !experiment.trials || experiment.stop_after || experiment.search;
}

bool looks_for_combinations(const Experiment& experiment) {
  return !experiment.trials && !experiment.goal && experiment.combinations && experiment.cases.size() > 2;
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

std::optional<stats::Interval> failure_interval(const History& history, std::size_t case_index) {
  const stats::Count count = history.tally(case_index).failures();
  if (count.trials == 0) return std::nullopt;
  return stops_early(history.experiment()) ? stats::anytime_rate_interval(count)
                                           : stats::rate_interval(count);
}

std::optional<TimeRatio> time_ratio(const History& history, std::size_t case_index) {
  const auto own = history.outcomes(case_index);
  const auto reference = history.outcomes(history.experiment().baseline);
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

Judgement judge_sequentially(const History& history, std::size_t case_index) {
  const Experiment& experiment = history.experiment();
  const Tally& tally = history.tally(case_index);
  const double level = sequential_level(history, tally);
  if (experiment.goal) {
    std::vector<double> values;
    std::vector<double> reference;
    for (const auto& [own, usual] : tally.scores) {
      values.push_back(own);
      reference.push_back(usual);
    }
    return judge_goal(*experiment.goal, stats::anytime_ratio_estimate(tally.scores, level), values, reference,
                      tally.trials());
  }

  const double threshold = -std::log(level);
  const bool complete_only = !experiment.trials && !experiment.partial_cures;
  const stats::Discordant at_worst = {tally.discordant.baseline_only,
                                      tally.discordant.case_only + tally.doubtful_alone};
  const double evidence =
      complete_only ? stats::log_evidence_of_cure(at_worst) : stats::log_evidence_of_fewer(at_worst);
  if (evidence >= threshold && (!complete_only || tally.failed == 0))
    return {better_or_masked(history, case_index)};
  const double evidence_of_more = stats::log_evidence_of_fewer(tally.discordant.swapped());
  if (evidence_of_more >= threshold) return {Verdict::kWorse};
  const Tally& baseline = history.baseline_tally();
  if (const auto verdict = without_difference(tally, baseline)) return {*verdict};
  const double failures_needed =
      std::ceil((threshold - (baseline.failed > 0 ? evidence : evidence_of_more)) / std::log(2));
  return {.trials_needed = whole_trials(tally.trials() + failures_needed / rate_in_question(tally, baseline),
                                        tally.trials())};
}

std::vector<Judgement> judge_cases(const History& history) {
  const Experiment& experiment = history.experiment();
  std::vector<Judgement> judgements;
  if (stops_early(experiment)) {
    for (std::size_t index = 0; index < history.case_count(); ++index)
      judgements.push_back(judge_sequentially(history, index));
  } else {
    judgements = experiment.goal ? judge_fixed_goal(history) : judge_fixed_rates(history);
  }
  judgements[experiment.baseline] = {Verdict::kBaseline};
  return judgements;
}

}  // namespace paceline::engine
