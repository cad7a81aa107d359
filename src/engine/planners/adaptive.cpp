// The planners of `trials: auto` decide only when every trial has ended.

#include <algorithm>

#include "base/lists.h"
#include "engine/planners/planner.h"
#include "engine/planners/screen.h"
#include "engine/planners/triage.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {
namespace {

bool never_scores(const RunState& state, std::size_t index, const Goal& goal) {
  const auto outcomes = state.outcomes(index);
  // A flaky case gets longer than one that passes without printing the metric.
  const bool tried = state.counts(index).passed >= static_cast<int>(kTriagePatience) ||
                     outcomes.size() >= 2 * kTriagePatience;
  return tried && metric_values(outcomes, goal.metric).empty();
}

/// A case that broke at once, in a way that the baseline never has, would break every set that it is in.
bool breaks_the_job(const RunState& state, std::size_t index) {
  const std::vector<const Outcome*> outcomes = state.outcomes(index);
  if (state.counts(index).failures().trials == 0) return true;
  const Outcome& first = *outcomes.front();
  return first.status == TrialStatus::kFailed && !fails_like_baseline(state, first);
}

/// CombinationSearch looks for a set of cases that cures the fault although none of them does alone.
///
/// It sets the variables of all cases at once. If that still fails, no subset will do better. Otherwise it
/// halves its way to a set from which no member can be left out. These trials only screen: the set then has
/// to prove itself beside the baseline in fresh ones.
///
/// The search keeps no state. It is replayed from the start each time, with the trials so far as its answers,
/// so a set that passed by luck and fails later sends it down the other branch.
class CombinationSearch {
 public:
  CombinationSearch(const RunState& state, const Triage& design)
      : state_(state), design_(design), experiment_(state.experiment()), mixer_(state) {}

  Round next_round() {
    if (!choose_pool()) return {};
    for (const CaseSet& group : compatible_groups()) {
      if (!passes(group)) continue;
      if (narrow(group) || next_) break;
    }
    return next_.value_or(Round{});
  }

 private:
  /// False when some case cures the fault alone, or still may.
  bool choose_pool() {
    constexpr std::size_t kMostCombinedCases = 128;
    stats::Count pooled = state_.baseline_counts().failures();
    for (std::size_t index = 0; index < experiment_.cases.size(); ++index) {
      if (index == experiment_.baseline) continue;
      const CaseCounts& counts = state_.counts(index);
      if (counts.passed > 0 && counts.failed == 0) return false;
      if (judge_sequentially(state_, index).verdict == Verdict::kBetter) return false;
      if (pool_.size() == kMostCombinedCases || breaks_the_job(state_, index) || !mixer_.can_mix(index))
        continue;
      pool_.push_back(index);
      pooled.events += counts.failed;
      pooled.trials += counts.failures().trials;
    }
    passes_needed_ = passes_beyond_luck(pooled);
    return true;
  }

  /// Cases that set one variable differently cannot be combined. Every pair that can is in some group.
  std::vector<CaseSet> compatible_groups() const {
    constexpr std::size_t kMostGroups = 16;
    std::vector<CaseSet> groups;
    for (auto a = pool_.begin(); a != pool_.end(); ++a) {
      for (auto b = a + 1; b != pool_.end() && groups.size() < kMostGroups; ++b) {
        const auto has_both = [&](const CaseSet& group) {
          return std::ranges::binary_search(group, *a) && std::ranges::binary_search(group, *b);
        };
        if (std::ranges::any_of(groups, has_both) || !mixer_.agree(*a, *b)) continue;
        CaseSet group = {*a, *b};
        for (const std::size_t more : pool_) {
          const auto fits = [&](std::size_t member) { return member != more && mixer_.agree(member, more); };
          if (std::ranges::all_of(group, fits)) group.push_back(more);
        }
        std::ranges::sort(group);
        groups.push_back(std::move(group));
      }
    }
    return groups;
  }

  /// When the trials so far do not tell, the first such question becomes the next round.
  bool passes(const CaseSet& parts) {
    if (next_ || parts.size() < 2) return false;
    const auto index = mixer_.index_of(parts);
    if (!index) {
      next_ = {Combination{mixer_.new_name(parts, "combination"), parts}, {state_.case_count()}};
      return false;
    }
    const CaseCounts& counts = state_.counts(*index);
    if (counts.failed > 0) return false;
    if (counts.passed >= passes_needed_ || counts.confirmation) return true;
    if (can_run_again(state_, *index, design_.max_trials)) next_ = {.cases = {*index}};
    return false;
  }

  /// `rest` passes. Returns true when the search has come to its end, whether the set is confirmed or not.
  bool narrow(CaseSet rest) {
    CaseSet needed;
    const auto with_first = [&](std::size_t count) {
      CaseSet parts(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count));
      extend(parts, needed);
      std::ranges::sort(parts);
      return parts;
    };
    while (!passes(with_first(0))) {
      std::size_t failing = 0;
      std::size_t passing = rest.size();
      while (passing - failing > 1) {
        const std::size_t middle = (failing + passing) / 2;
        (passes(with_first(middle)) ? passing : failing) = middle;
      }
      if (next_ || rest.empty()) return false;
      needed.push_back(rest[passing - 1]);
      rest.resize(passing - 1);
    }
    const std::size_t index = *mixer_.index_of(with_first(0));
    if (can_run_again(state_, index, design_.max_trials) && is_undecided(state_, index, design_))
      next_ = {.cases = {index, experiment_.baseline}};
    return true;
  }

  const RunState& state_;
  const Triage& design_;
  const Experiment& experiment_;
  CaseMixer mixer_;
  CaseSet pool_;
  int passes_needed_ = 1;
  std::optional<Round> next_;
};

}  // namespace

Round next_round(const RunState& state, const Triage& design) {
  const Experiment& experiment = state.experiment();
  if (!state.all_ended() || !can_run_again(state, experiment.baseline, design.max_trials)) return {};
  if (state.baseline_counts().failed == 0) {
    const auto rate = failure_interval(state, experiment.baseline);
    if (rate && rate->high < design.give_up_below) return {};
    return {.cases = {experiment.baseline}};
  }
  const auto is_wanted = [&](std::size_t index) { return is_undecided(state, index, design); };
  Round round = design.screen ? next_screening_round(state, design)
                              : beside_baseline(state, design.max_trials, is_wanted);
  return round.cases.empty() && looks_for_combinations(experiment)
             ? CombinationSearch(state, design).next_round()
             : round;
}

Round next_round(const RunState& state, const GoalTest& design) {
  const Experiment& experiment = state.experiment();
  if (!state.all_ended() || !can_run_again(state, experiment.baseline, design.max_trials) ||
      never_scores(state, experiment.baseline, design.goal))
    return {};
  if (experiment.cases.size() == 1) {
    // Nothing to compare: run as many as give the median an interval that assumes no distribution.
    constexpr int kEnough = 6;
    return state.baseline_counts().passed < kEnough ? Round{.cases = {experiment.baseline}} : Round{};
  }
  return beside_baseline(state, design.max_trials, [&](std::size_t index) {
    return !never_scores(state, index, design.goal) &&
           judge_sequentially(state, index).verdict == Verdict::kInconclusive;
  });
}

}  // namespace paceline::engine
