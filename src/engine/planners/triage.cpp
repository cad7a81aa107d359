#include "engine/planners/triage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "base/text.h"
#include "engine/verdicts/notes.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {
namespace {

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

}  // namespace

bool can_run_again(const RunState& state, std::size_t case_index, int max_trials) {
  const std::vector<std::size_t>& trials = state.trials_of(case_index);
  if (std::ssize(trials) >= max_trials) return false;
  const auto is_error = [&](std::size_t trial) {
    return state.trials()[trial].outcome->status == TrialStatus::kError;
  };
  return trials.size() < kTriagePatience ||
         !std::all_of(trials.end() - kTriagePatience, trials.end(), is_error);
}

bool is_undecided(const RunState& state, std::size_t case_index, const Triage& design) {
  switch (judge_sequentially(state, case_index).verdict) {
    case Verdict::kInconclusive:
      return state.counts(case_index).doubtful_errors < static_cast<int>(kTriagePatience);
    case Verdict::kBetter:
      return speed_is_in_doubt(state, case_index);
    case Verdict::kNoFix:
      return design.partial_cures && may_be_a_partial_cure(state.counts(case_index), state.baseline_counts());
    default:
      return false;
  }
}

bool fails_like_baseline(const RunState& state, const Outcome& outcome) {
  const auto is_alike = [&](const Outcome* usual) {
    return usual->status == TrialStatus::kFailed && usual->cause == outcome.cause &&
           usual->exit == outcome.exit;
  };
  return outcome.status == TrialStatus::kFailed &&
         std::ranges::any_of(state.outcomes(state.experiment().baseline), is_alike);
}

int passes_beyond_luck(stats::Count useless) {
  constexpr double kLuckyPassChance = 0.02;
  const double rate = (useless.events + 1.0) / (useless.trials + 2.0);
  return static_cast<int>(std::ceil(std::log(kLuckyPassChance) / std::log1p(-rate)));
}

CaseMixer::CaseMixer(const RunState& state) : state_(state) {
  const Experiment& experiment = state.experiment();
  for (const Case& each : experiment.cases) {
    changes_.emplace_back();
    if (differs_only_in_variables(each, experiment))
      changes_.back() = changed_variables(each.job, experiment.cases[experiment.baseline].job);
  }
  for (std::size_t index = experiment.cases.size(); index < state.case_count(); ++index)
    planned_.emplace(state.combination_at(index)->parts, index);
}

bool CaseMixer::agree(std::size_t a, std::size_t b) const {
  return std::ranges::all_of(*changes_[a], [&](const Variable& variable) {
    const Text* other = find_variable(*changes_[b], variable.name);
    return other == nullptr || *other == variable.value;
  });
}

std::optional<std::size_t> CaseMixer::index_of(const CaseSet& parts) const {
  if (parts.size() == 1) return parts.front();
  const auto found = planned_.find(parts);
  return found == planned_.end() ? std::nullopt : std::optional(found->second);
}

std::string CaseMixer::new_name(const CaseSet& parts, std::string_view noun) {
  constexpr std::size_t kLongest = 100;
  const std::vector<Case>& cases = state_.experiment().cases;
  std::string name = join(mapped(parts, [&](std::size_t part) { return cases[part].name; }), "+");
  if (name.size() > kLongest)
    name = fmt::format("{}-{}", noun, state_.combinations().size() + named_.size() + 1);
  const auto is_taken = [&] {
    return std::ranges::count(cases, name, &Case::name) + std::ranges::count(named_, name) +
               std::ranges::count(state_.combinations(), name, &Combination::name) >
           0;
  };
  while (is_taken()) name += "+";
  return named_.emplace_back(name);
}

}  // namespace paceline::engine
