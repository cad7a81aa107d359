// The planners of `trials: auto` decide only when every trial has ended.

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "base/text.h"
#include "engine/planners/planner.h"
#include "engine/verdicts/notes.h"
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

/// Whether one more trial of the case is allowed, and can be expected to start.
bool can_run(const RunState& state, std::size_t case_index, int max_trials) {
  const std::vector<std::size_t>& trials = state.trials_of(case_index);
  if (std::ssize(trials) >= max_trials) return false;
  const auto is_error = [&](std::size_t trial) {
    return state.trials()[trial].outcome->status == TrialStatus::kError;
  };
  return trials.size() < kPatience || !std::all_of(trials.end() - kPatience, trials.end(), is_error);
}

/// Whether more trials beside the baseline could still change what a triage says of the case.
bool is_open(const RunState& state, std::size_t case_index, const Triage& design) {
  switch (judge_sequentially(state, case_index).verdict) {
    case Verdict::kInconclusive:
      return state.counts(case_index).doubtful_errors < static_cast<int>(kPatience);
    case Verdict::kBetter:
      return speed_is_in_doubt(state, case_index);
    case Verdict::kNoFix:
      return design.partial_cures && may_be_a_partial_cure(state.counts(case_index), state.baseline_counts());
    default:
      return false;
  }
}

template <typename IsOpen>
Round beside_baseline(const RunState& state, int max_trials, IsOpen is_wanted) {
  const Experiment& experiment = state.experiment();
  Round round;
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (index != experiment.baseline && can_run(state, index, max_trials) && is_wanted(index))
      round.cases.push_back(index);
  }
  if (!round.cases.empty()) round.cases.push_back(experiment.baseline);
  return round;
}

bool never_scores(const RunState& state, std::size_t index, const Goal& goal) {
  const auto outcomes = state.outcomes(index);
  // A flaky case gets longer than one that passes without printing the metric.
  const bool tried =
      state.counts(index).passed >= static_cast<int>(kPatience) || outcomes.size() >= 2 * kPatience;
  return tried && metric_values(outcomes, goal.metric).empty();
}

using Set = std::vector<std::size_t>;

/// A case that broke at once, in a way that the baseline never has, would break every set that it is in.
bool breaks_the_job(const RunState& state, std::size_t index) {
  const std::vector<const Outcome*> outcomes = state.outcomes(index);
  if (state.counts(index).failures().trials == 0) return true;
  const Outcome& first = *outcomes.front();
  const auto is_alike = [&](const Outcome* usual) {
    return usual->status == TrialStatus::kFailed && usual->cause == first.cause && usual->exit == first.exit;
  };
  return first.status == TrialStatus::kFailed &&
         std::ranges::none_of(state.outcomes(state.experiment().baseline), is_alike);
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
      : state_(state), design_(design), experiment_(state.experiment()) {}

  Round next_round() {
    if (!choose_pool()) return {};
    for (const Set& group : compatible_groups()) {
      if (!passes(group)) continue;
      if (narrow(group) || next_) break;
    }
    return next_.value_or(Round{});
  }

 private:
  /// False when some case cures the fault alone, or still may.
  bool choose_pool() {
    constexpr std::size_t kMostCombinedCases = 128;
    const JobSpec& baseline = experiment_.cases[experiment_.baseline].job;
    stats::Count pooled = state_.baseline_counts().failures();
    for (std::size_t index = 0; index < experiment_.cases.size(); ++index) {
      if (index == experiment_.baseline) continue;
      const CaseCounts& counts = state_.counts(index);
      if (counts.passed > 0 && counts.failed == 0) return false;
      if (judge_sequentially(state_, index).verdict == Verdict::kBetter) return false;
      const JobSpec& job = experiment_.cases[index].job;
      if (pool_.size() == kMostCombinedCases || breaks_the_job(state_, index) ||
          !differs_only_in_variables(experiment_.cases[index], experiment_))
        continue;
      pool_.push_back(index);
      changes_[index] = changed_variables(job, baseline);
      pooled.events += counts.failed;
      pooled.trials += counts.failures().trials;
    }
    // The cases that did not help fail like the baseline, and together they give a steadier rate.
    constexpr double kLuckyPassChance = 0.02;
    const double rate = (pooled.events + 1.0) / (pooled.trials + 2.0);
    passes_needed_ = static_cast<int>(std::ceil(std::log(kLuckyPassChance) / std::log1p(-rate)));
    return true;
  }

  bool agree(std::size_t a, std::size_t b) const {
    return std::ranges::all_of(changes_.at(a), [&](const Variable& variable) {
      const Text* other = find_variable(changes_.at(b), variable.name);
      return other == nullptr || *other == variable.value;
    });
  }

  /// Cases that set one variable differently cannot be combined. Every pair that can is in some group.
  std::vector<Set> compatible_groups() const {
    constexpr std::size_t kMostGroups = 16;
    std::vector<Set> groups;
    for (auto a = pool_.begin(); a != pool_.end(); ++a) {
      for (auto b = a + 1; b != pool_.end() && groups.size() < kMostGroups; ++b) {
        const auto has_both = [&](const Set& group) {
          return std::ranges::binary_search(group, *a) && std::ranges::binary_search(group, *b);
        };
        if (std::ranges::any_of(groups, has_both) || !agree(*a, *b)) continue;
        Set group = {*a, *b};
        for (const std::size_t more : pool_) {
          const auto fits = [&](std::size_t member) { return member != more && agree(member, more); };
          if (std::ranges::all_of(group, fits)) group.push_back(more);
        }
        std::ranges::sort(group);
        groups.push_back(std::move(group));
      }
    }
    return groups;
  }

  std::optional<std::size_t> index_of(const Set& parts) const {
    const auto found = std::ranges::find(state_.combinations(), parts, &Combination::parts);
    if (found == state_.combinations().end()) return std::nullopt;
    return experiment_.cases.size() + static_cast<std::size_t>(found - state_.combinations().begin());
  }

  std::string name_for(const Set& parts) const {
    constexpr std::size_t kLongest = 100;
    const auto names = mapped(parts, [&](std::size_t part) { return experiment_.cases[part].name; });
    std::string name = join(names, "+");
    if (name.size() > kLongest) name = "combination-" + std::to_string(state_.combinations().size() + 1);
    const auto is_taken = [&] {
      return std::ranges::count(experiment_.cases, name, &Case::name) +
                 std::ranges::count(state_.combinations(), name, &Combination::name) >
             0;
    };
    while (is_taken()) name += "+";
    return name;
  }

  /// When the trials so far do not tell, the first such question becomes the next round.
  bool passes(const Set& parts) {
    if (next_ || parts.size() < 2) return false;
    const auto index = index_of(parts);
    if (!index) {
      next_ = {Combination{name_for(parts), parts}, {state_.case_count()}};
      return false;
    }
    const CaseCounts& counts = state_.counts(*index);
    if (counts.failed > 0) return false;
    if (counts.passed >= passes_needed_ || counts.confirmation) return true;
    if (can_run(state_, *index, design_.max_trials)) next_ = {.cases = {*index}};
    return false;
  }

  /// `rest` passes. Returns true when the search has come to its end, whether the set is confirmed or not.
  bool narrow(Set rest) {
    Set needed;
    const auto with_first = [&](std::size_t count) {
      Set parts(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count));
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
    const std::size_t index = *index_of(with_first(0));
    if (can_run(state_, index, design_.max_trials) && is_open(state_, index, design_))
      next_ = {.cases = {index, experiment_.baseline}};
    return true;
  }

  const RunState& state_;
  const Triage& design_;
  const Experiment& experiment_;
  Set pool_;
  std::map<std::size_t, Variables> changes_;
  int passes_needed_ = 1;
  std::optional<Round> next_;
};

}  // namespace

Round next_round(const RunState& state, const Triage& design) {
  const Experiment& experiment = state.experiment();
  if (!state.all_ended() || !can_run(state, experiment.baseline, design.max_trials)) return {};
  if (state.baseline_counts().failed == 0) {
    const auto rate = failure_interval(state, experiment.baseline);
    if (rate && rate->high < design.give_up_below) return {};
    return {.cases = {experiment.baseline}};
  }
  Round round = beside_baseline(state, design.max_trials,
                                [&](std::size_t index) { return is_open(state, index, design); });
  return round.cases.empty() && looks_for_combinations(experiment)
             ? CombinationSearch(state, design).next_round()
             : round;
}

Round next_round(const RunState& state, const GoalTest& design) {
  const Experiment& experiment = state.experiment();
  if (!state.all_ended() || !can_run(state, experiment.baseline, design.max_trials) ||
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
