#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/run_state.h"

// The planners of `trials: auto` share these rules on single cases and on sets of cases.
namespace paceline::engine {

/// So many trials in a row that say nothing end a case.
inline constexpr std::size_t kTriagePatience = 3;

/// Whether one more trial of the case is allowed, and can be expected to start.
bool can_run_again(const RunState& state, std::size_t case_index, int max_trials);

/// Whether more trials beside the baseline could still change what a triage says of the case.
bool is_undecided(const RunState& state, std::size_t case_index, const Triage& design);

/// Returns a round of the baseline and the experiment's own cases that are wanted, or an empty one.
template <typename IsWanted>
Round beside_baseline(const RunState& state, int max_trials, IsWanted is_wanted) {
  const Experiment& experiment = state.experiment();
  Round round;
  for (std::size_t index = 0; index < experiment.cases.size(); ++index) {
    if (index != experiment.baseline && can_run_again(state, index, max_trials) && is_wanted(index))
      round.cases.push_back(index);
  }
  if (!round.cases.empty()) round.cases.push_back(experiment.baseline);
  return round;
}

/// Whether the trial failed with the cause and the exit status of some trial of the baseline.
bool fails_like_baseline(const RunState& state, const Outcome& outcome);

/// Returns how many passes in a row a case that is no cure rarely has. `useless` counts the failures of the
/// baseline and of the cases that did not help, which together give a steadier rate.
int passes_beyond_luck(stats::Count useless);

/// A CaseSet holds indexes of the experiment's own cases, ascending.
using CaseSet = std::vector<std::size_t>;

/// A CaseMixer knows which cases can be set together, and which sets of them have been tried.
class CaseMixer {
 public:
  explicit CaseMixer(const RunState& state);

  /// Whether the case differs from the baseline in variables alone, so that it can be part of a set.
  bool can_mix(std::size_t case_index) const { return changes_[case_index].has_value(); }
  /// Whether two cases that can mix set no variable differently.
  bool agree(std::size_t a, std::size_t b) const;

  /// Returns the case that runs the set: its only member, or a combination that has been planned.
  std::optional<std::size_t> index_of(const CaseSet& parts) const;
  /// Returns an unused name, such as "a+b". Where that is too long, it is `noun` with a number.
  std::string new_name(const CaseSet& parts, std::string_view noun);

 private:
  const RunState& state_;
  std::vector<std::optional<Variables>> changes_;
  std::map<CaseSet, std::size_t> planned_;
  /// The names that `new_name` has given, which the state does not have yet.
  std::vector<std::string> named_;
};

}  // namespace paceline::engine
