#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/value.h"
#include "experiment/bisect.h"
#include "experiment/fleet.h"
#include "experiment/goal.h"
#include "experiment/outcome.h"

// An experiment's design says which trials it runs and what it asks of them. Each design has one planner.
namespace paceline {

/// StopAfter ends a case early, once so many of its trials have had this status.
struct StopAfter {
  int events = 1;
  TrialStatus status = TrialStatus::kFailed;
};

/// The Fixed design runs each case a set number of times, in shuffled rounds, and compares it with the
/// baseline.
struct Fixed {
  int trials = 1;
  std::optional<StopAfter> stop_after;
  std::optional<Goal> goal;
  /// A case that only fails less often than the baseline is good news too.
  bool partial_cures = false;
};

/// The Triage design, `trials: auto` without a goal, looks for a case that cures the baseline's failures.
struct Triage {
  /// The most trials of one case.
  int max_trials = 100;
  /// A case that has failed is tested further, since it may still fail less often than the baseline.
  bool partial_cures = false;
  /// When no case is a cure, sets of cases are tried.
  bool combinations = true;
  /// The run ends once a baseline that never failed is shown to fail less often than this.
  double give_up_below = 0.1;
  /// Cases are first tried in groups, and only a group's survivor is tried alone.
  bool screen = false;
};

/// The GoalTest design, `trials: auto` with a goal, runs each case until it is faster than the baseline,
/// slower or the same.
struct GoalTest {
  Goal goal;
  /// The most trials of one case.
  int max_trials = Triage{}.max_trials;
};

/// An Axis is one thing that a sweep varies.
struct Axis {
  enum class Kind { kParameter, kVariable, kNodes, kRanks, kRanksPerNode };

  Kind kind = Kind::kParameter;
  /// Whatever its kind, the axis is also a parameter of this name.
  std::string name;
  /// The values are distinct scalars.
  std::vector<Value> values;
};

/// A Point is a place in a search's space: for each dimension, the index of a value.
using Point = std::vector<int>;

/// The Search design looks for the point that serves its goal best.
struct Search {
  enum class Method { kGrid, kRandom, kAdaptive };

  Method method = Method::kGrid;
  /// The most trials, re-runs included. Only a grid may have none.
  std::optional<int> budget;
  /// The most times that each leader runs again. With 0, the best first score wins.
  int reruns = 5;
  /// The points are each of the experiment's cases with each choice of these values. Without axes they are
  /// the cases themselves, and their `params` say which are alike.
  std::vector<Axis> axes;
  /// Expressions over the parameters, which a point must all meet.
  std::vector<std::string> where;
  Goal goal;
  /// The trials of a point when it is first tried. Nothing stands for `trials: auto`, which gives it one.
  std::optional<int> trials = 1;
  /// The trials of a round start as listed, and are not shuffled.
  bool in_order = false;

  int first_trials() const { return trials.value_or(1); }
  bool keeps_order() const { return in_order || axes.empty(); }
};

const std::string& name_of(Search::Method method);

/// The Listed design starts cases in their order, as soon as there is room and their dependencies allow. A
/// case's trials run one after another. The cases are different jobs, so they are not compared.
struct Listed {
  int trials = 1;
  /// The first trial that does not pass ends the run, and the trials beside it.
  bool stop_on_failure = false;
  /// The goal only chooses the metric that reports lead with.
  std::optional<Goal> goal;
};

using Design = std::variant<Fixed, Triage, GoalTest, Search, Listed, Fleet, Bisect>;

/// Returns the design with this many trials of each case, or with `trials: auto` within `limits`. Throws
/// InputError for listed cases with no number.
Design with_trials(Design design, std::optional<int> trials, const Triage& limits);

}  // namespace paceline
