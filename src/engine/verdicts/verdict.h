#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/run_state.h"
#include "stats/ratios.h"

// The verdicts compare each case with the baseline, at an error rate that holds over the whole experiment.
namespace paceline::engine {

/// A Verdict is what the trials prove about a case.
enum class Verdict {
  kBaseline,
  kBetter,
  kMasked,
  kWorse,
  kNoFix,
  kInconclusive,
  kNotReproduced,
  kFaster,
  kSlower,
  kSame,
  /// The best point of a search, and a point that failed. result.json calls them `baseline` and `worse`.
  kBest,
  kFailed,
  /// A case of the Listed design.
  kNotCompared,
  /// A case of a screen that never ran alone, and was part of a group that failed as the baseline does.
  kClearedInGroup,
};
std::string_view name_of(Verdict verdict);

/// A TimeRatio is a case's time as a multiple of the baseline's.
struct TimeRatio {
  stats::Estimate ratio;
  /// Whether the ratio is of step times, and not of the wall times of passing trials.
  bool from_step_times = false;
};

/// A Judgement is a verdict with the figures that go with it.
struct Judgement {
  Verdict verdict = Verdict::kInconclusive;
  /// For `kInconclusive`: about how many trials of this case, in all, would settle it.
  std::optional<int> trials_needed;
  /// The goal's metric as a multiple of the baseline's. Its interval holds for all cases at once.
  std::optional<stats::Estimate> goal_ratio;
};

/// Returns a judgement for each case. The chance of any false `better` is at most 5%, and so is that of any
/// false `worse`, and that of any false `faster`, `slower` or `same`.
std::vector<Judgement> judge_cases(const RunState& state);

/// Returns `kFaster`, `kSlower`, `kSame` or `kInconclusive`.
Verdict verdict_on_ratio(const Goal& goal, const stats::Estimate& ratio);

/// Whether the number of trials depends on their results, so that only sequential methods hold.
bool stops_early(const Experiment& experiment);
/// The verdict on one case of such an experiment. Once it is not `kInconclusive`, the case can stop.
Judgement judge_sequentially(const RunState& state, std::size_t case_index);

/// Returns the 95% interval of the case's failure rate, once a trial has passed or failed.
std::optional<stats::Interval> failure_interval(const RunState& state, std::size_t case_index);
std::optional<TimeRatio> time_ratio(const RunState& state, std::size_t case_index);
/// One value for each trial that has the metric.
std::vector<double> metric_values(const std::vector<const Outcome*>& outcomes, const std::string& metric,
                                  bool with_failures = false);

/// Whether the experiment sets part of its error rate aside for combinations.
bool looks_for_combinations(const Experiment& experiment);

}  // namespace paceline::engine
