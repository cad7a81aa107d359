#include "engine/planners/combinations.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engine/planners/adaptive.h"
#include "engine/verdicts/notes.h"
#include "engine/verdicts/verdict.h"

namespace paceline::engine {
namespace {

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

class CureSetSearch {
 public:
  explicit CureSetSearch(const RunState& state) : state_(state), experiment_(state.experiment()) {}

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
    std::vector<std::string> names;
    for (const std::size_t part : parts) names.push_back(experiment_.cases[part].name);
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
    if (can_run(state_, *index)) next_ = {.cases = {*index}};
    return false;
  }

  /// `rest` passes. Returns true when the search has come to its end, whether the set is confirmed or not.
  bool narrow(Set rest) {
    Set needed;
    const auto with_first = [&](std::size_t count) {
      Set parts(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(count));
      parts.insert(parts.end(), needed.begin(), needed.end());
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
    if (can_run(state_, index) && is_open(state_, index)) next_ = {.cases = {index, experiment_.baseline}};
    return true;
  }

  const RunState& state_;
  const Experiment& experiment_;
  Set pool_;
  std::map<std::size_t, Variables> changes_;
  int passes_needed_ = 1;
  std::optional<Round> next_;
};

}  // namespace

Round combination_round(const RunState& state) { return CureSetSearch(state).next_round(); }

}  // namespace paceline::engine
