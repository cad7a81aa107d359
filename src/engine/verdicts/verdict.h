#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/run_state.h"
#include "stats/ratios.h"

namespace paceline::engine {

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
};
std::string_view name_of(Verdict verdict);

/// A case's time as a multiple of the baseline's.
struct TimeRatio {
  stats::Estimate ratio;
  /// Otherwise it is from the wall time of passing trials.
  bool from_step_times = false;
};

struct Judgement {
  Verdict verdict = Verdict::kInconclusive;
  /// For `kInconclusive`: about how many trials of this case, in all, would settle it.
  std::optional<int> trials_needed;
  /// The goal's metric as a multiple of the baseline's. Its interval holds for all cases at once.
  std::optional<stats::Estimate> goal_ratio;
};

/// For each case. The chance of any false `better` is at most 5%, and so is that of any false `worse`, and
/// that of any false `faster`, `slower` or `same`.
std::vector<Judgement> judge_cases(const RunState& state);

/// `kFaster`, `kSlower`, `kSame` or `kInconclusive`.
Verdict verdict_on_ratio(const Goal& goal, const stats::Estimate& ratio);

/// Whether the number of trials depends on their results, so that only sequential methods hold.
bool stops_early(const Experiment& experiment);
/// The verdict on one case of such an experiment. Once it is not `kInconclusive`, the case can stop.
Judgement judge_sequentially(const RunState& state, std::size_t case_index);

/// Nothing before the first trial that passed or failed.
std::optional<stats::Interval> failure_interval(const RunState& state, std::size_t case_index);
std::optional<TimeRatio> time_ratio(const RunState& state, std::size_t case_index);
/// One value for each trial that has the metric.
std::vector<double> metric_values(const std::vector<const Outcome*>& outcomes, const std::string& metric,
                                  bool with_failures = false);

/// Whether the experiment sets part of its error rate aside for combinations.
bool looks_for_combinations(const Experiment& experiment);

}  // namespace paceline::engine
