#include "engine/planners/screen.h"

#include <algorithm>
#include <numeric>

#include "base/lists.h"
#include "engine/planners/triage.h"
#include "engine/verdicts/verdict.h"
#include "stats/random.h"

namespace paceline::engine {
namespace {

/// A Screen looks for a case that cures the fault alone, with fewer trials than a turn for each would take.
///
/// A group that holds a cure never fails. So the groups race: each runs until it fails, and the last one
/// left is halved and races again. These trials prove nothing, and only choose the case that then meets the
/// baseline in fresh ones.
///
/// A harmful member can make a cure's group fail. So if no cure turns up, the groups that broke in a way of
/// their own or never passed are halved and race again. At last every case runs alone, where nothing can hide
/// it.
///
/// The screen keeps no state. It is replayed from the start each time, with the trials so far as its answers.
class Screen {
 public:
  Screen(const RunState& state, const Triage& design)
      : state_(state), design_(design), experiment_(state.experiment()), mixer_(state) {
    stats::Count useless;
    for (std::size_t index = 0; index < state.case_count(); ++index) {
      const CaseCounts& counts = state.counts(index);
      if (counts.failed == 0) continue;
      useless = {useless.events + counts.failed, useless.trials + counts.failures().trials};
    }
    passes_needed_ = passes_beyond_luck(useless);
    is_intermittent_ = useless.events < useless.trials;
  }

  Round next_round() {
    const std::vector<CaseSet> groups = first_groups();
    if (race(groups, 0)) return next_;
    halves_broken_groups_ = true;
    if (race(groups, 0)) return next_;
    std::vector<CaseSet> alone;
    for (const CaseSet& group : groups) {
      for (const std::size_t member : group) alone.push_back({member});
    }
    race(alone, 0);
    return next_;
  }

 private:
  /// Deals the cases out by the seed. One that cannot mix is a group by itself.
  std::vector<CaseSet> first_groups() const {
    // Four groups cost hardly more than two, and a harmful case meets the cure less often in them.
    constexpr std::size_t kFewestGroups = 4;
    constexpr std::size_t kLargestGroup = 16;
    std::vector<std::size_t> order(experiment_.cases.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase(order, experiment_.baseline);
    stats::Random(stats::mix(experiment_.seed.value_or(0), "screen")).shuffle(order);
    const auto mixed = those(order, [&](std::size_t index) { return mixer_.can_mix(index); });
    std::vector<CaseSet> groups(std::max(kFewestGroups, (mixed.size() + kLargestGroup - 1) / kLargestGroup));
    for (const std::size_t index : mixed) {
      const auto agrees = [&](std::size_t member) { return mixer_.agree(member, index); };
      CaseSet* smallest = nullptr;
      for (CaseSet& group : groups) {
        if (group.size() < (smallest != nullptr ? smallest->size() : kLargestGroup) &&
            std::ranges::all_of(group, agrees))
          smallest = &group;
      }
      (smallest != nullptr ? *smallest : groups.emplace_back()).push_back(index);
    }
    std::erase(groups, CaseSet{});
    for (CaseSet& group : groups) std::ranges::sort(group);
    for (const std::size_t index : order) {
      if (!mixer_.can_mix(index)) groups.push_back({index});
    }
    return groups;
  }

  /// Members go to the halves in turn, since neighbours in a list of settings are the likeliest to interfere.
  static std::vector<CaseSet> halves(const CaseSet& group) {
    std::vector<CaseSet> both(2);
    for (std::size_t place = 0; place < group.size(); ++place) both[place % 2].push_back(group[place]);
    return both;
  }

  int passes(const CaseSet& group) const {
    const auto index = mixer_.index_of(group);
    return index ? state_.counts(*index).passed : 0;
  }

  bool can_run(const CaseSet& group) const {
    const auto index = mixer_.index_of(group);
    return !index || can_run_again(state_, *index, design_.max_trials);
  }

  /// Whether the group's trials may only show that its members do harm, and so say nothing of a cure.
  bool is_broken(std::size_t index) const {
    const auto is_odd = [&](const Outcome* outcome) {
      return is_doubtful_error(*outcome) ||
             (outcome->status == TrialStatus::kFailed && !fails_like_baseline(state_, *outcome));
    };
    const CaseCounts& counts = state_.counts(index);
    // When the fault strikes every time, a group that never passed is no more suspect than any other.
    return std::ranges::any_of(state_.outcomes(index), is_odd) ||
           (is_intermittent_ && counts.failed > 0 && counts.passed == 0);
  }

  /// Adds the group if it may still hold a cure, or else those of its parts that may.
  void enter(const CaseSet& group, std::vector<CaseSet>& entrants) const {
    if (std::ranges::all_of(group, [&](std::size_t member) { return state_.counts(member).failed > 0; }))
      return;
    const auto index = mixer_.index_of(group);
    if (group.size() > 1 && index && is_broken(*index)) {
      if (!halves_broken_groups_) return;
      for (const CaseSet& half : halves(group)) enter(half, entrants);
    } else if (group.size() == 1 ? can_run(group) && is_undecided(state_, *index, design_)
                                 : !index || state_.counts(*index).failed == 0) {
      entrants.push_back(group);
    }
  }

  void run_once(const std::vector<CaseSet>& groups) {
    for (const CaseSet& group : groups) {
      const auto index = mixer_.index_of(group);
      next_.cases.push_back(index.value_or(state_.case_count() + next_.groups.size()));
      if (!index) next_.groups.push_back({mixer_.new_name(group, "group"), group, true});
    }
  }

  /// Returns whether the groups call for another round. `credit` counts the passes of the larger groups from
  /// which they came.
  bool race(const std::vector<CaseSet>& groups, int credit) {
    std::vector<CaseSet> entrants;
    for (const CaseSet& group : groups) enter(group, entrants);
    // The last group left is halved at once, since its halves' trials test it too. A single case must first
    // pass often enough, because each one that meets the baseline uses up some of the error rate.
    const auto due = those(entrants, [&](const CaseSet& group) {
      if (entrants.size() > 1) return passes(group) < passes_needed_ && can_run(group);
      return group.size() == 1 && credit + passes(group) < passes_needed_;
    });
    if (!due.empty()) {
      run_once(due);
      return true;
    }
    next_ = beside_baseline(state_, design_.max_trials, [&](std::size_t index) {
      return std::ranges::count(entrants, CaseSet{index}) > 0;
    });
    return !next_.cases.empty() || std::ranges::any_of(entrants, [&](const CaseSet& group) {
      return race(halves(group), credit + passes(group));
    });
  }

  const RunState& state_;
  const Triage& design_;
  const Experiment& experiment_;
  CaseMixer mixer_;
  int passes_needed_ = 1;
  bool is_intermittent_ = false;
  /// Broken groups wait for a second race, since the cure is likelier to be elsewhere.
  bool halves_broken_groups_ = false;
  Round next_;
};

}  // namespace

Round next_screening_round(const RunState& state, const Triage& design) {
  const Experiment& experiment = state.experiment();
  const auto has_met_baseline = [&](std::size_t index) { return state.counts(index).confirmation; };
  Round round = beside_baseline(state, design.max_trials, [&](std::size_t index) {
    return has_met_baseline(index) && is_undecided(state, index, design);
  });
  if (!round.cases.empty()) return round;
  // A masked case does not end the screen, as a true cure may be among the others.
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (has_met_baseline(index) && judge_sequentially(state, index).verdict == Verdict::kBetter) return {};
  }
  return Screen(state, design).next_round();
}

}  // namespace paceline::engine
