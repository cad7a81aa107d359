
#include <algorithm>
#include <unordered_map>

#include "engine/planners/planner.h"

namespace paceline::engine {
namespace {

/// A Schedule tells which listed cases their dependencies let start, and which they stop.
class Schedule {
 public:
  Schedule(const RunState& state, const Listed& design)
      : state_(state), trials_(design.trials), cases_(state.experiment().cases), ended_(cases_.size()) {
    if (std::ranges::all_of(cases_, [](const Case& each) { return each.depends.empty(); })) return;
    for (std::size_t index = 0; index < cases_.size(); ++index) indexes_.emplace(cases_[index].name, index);
    for (bool changed = true; std::exchange(changed, false);) {
      for (std::size_t index = 0; index < cases_.size(); ++index) {
        if (ended_[index] || is_busy(index) || (!has_all_trials(index) && stopper(index) == nullptr))
          continue;
        ended_[index] = changed = true;
      }
    }
  }

  bool may_start(std::size_t index) const {
    if (is_busy(index) || has_all_trials(index) || ended_[index]) return false;
    return std::ranges::all_of(cases_[index].depends, [&](const Dependency& dependency) {
      const std::size_t other = indexes_.at(dependency.on);
      return dependency.kind == Dependency::Kind::kStopAfterEnd || ended_[other] ||
             (dependency.kind == Dependency::Kind::kStartAfterStart && has_begun(other));
    });
  }

  /// The name of a case whose end stops this one.
  const std::string* stopper(std::size_t index) const {
    for (const auto& [kind, on] : cases_[index].depends) {
      if (kind == Dependency::Kind::kStopAfterEnd && ended_[indexes_.at(on)]) return &on;
    }
    return nullptr;
  }

  bool is_busy(std::size_t index) const {
    const auto& trials = state_.trials_of(index);
    return !trials.empty() && !state_.trials()[trials.back()].outcome;
  }

 private:
  bool has_begun(std::size_t index) const {
    const auto& trials = state_.trials_of(index);
    return !trials.empty() && (state_.trials()[trials[0]].begun || state_.trials()[trials[0]].outcome);
  }
  bool has_all_trials(std::size_t index) const { return has_had_its_trials(state_, index, trials_); }

  const RunState& state_;
  int trials_;
  const std::vector<Case>& cases_;
  std::unordered_map<std::string_view, std::size_t> indexes_;
  std::vector<bool> ended_;
};

/// Whether a trial that did not pass has ended the run.
bool is_over(const RunState& state, const Listed& design) {
  return design.stop_on_failure && std::ranges::any_of(state.trials(), [](const Trial& trial) {
           return trial.outcome && trial.outcome->status != TrialStatus::kPassed;
         });
}

}  // namespace

Round next_round(const RunState& state, const Listed& design) {
  if (is_over(state, design)) return {};
  const Schedule schedule(state, design);
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    if (schedule.may_start(index)) return {.cases = {index}};
  }
  return {};
}

std::vector<Stop> plan_stops(const RunState& state) {
  const auto* design = std::get_if<Listed>(&state.experiment().design);
  if (design == nullptr) return {};
  const Schedule schedule(state, *design);
  const bool stops_all = is_over(state, *design);
  std::vector<Stop> stops;
  for (std::size_t index = 0; index < state.case_count(); ++index) {
    if (!schedule.is_busy(index)) continue;
    const std::size_t trial = state.trials_of(index).back();
    if (const std::string* other = schedule.stopper(index)) {
      stops.push_back({trial,
                       {.cut_short = kStoppedByDependency,
                        .notes = {"It was stopped when " + *other + " ended, as its dependency asks."}}});
    } else if (stops_all) {
      stops.push_back({trial,
                       {.status = TrialStatus::kError,
                        .cause = Cause::kUnknown,
                        .evidence = "it was stopped, because another case did not pass"}});
    }
  }
  return stops;
}

}  // namespace paceline::engine
