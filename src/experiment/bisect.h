#pragma once

#include <optional>
#include <string>
#include <vector>

#include "experiment/goal.h"

namespace paceline {

struct Experiment;

/// A Commit holds what reports say of a case that is named after a commit's hash.
struct Commit {
  std::string subject;
  /// For a merge, the hash of the parent that is not the case before it.
  std::string merged;
};

/// The Bisect design looks for the first bad one among cases that are listed from good to bad.
struct Bisect {
  /// With a goal, bad means slower. Without one it means failing more often.
  std::optional<Goal> goal;
  /// The most trials of the whole run.
  int max_trials = 400;
  /// One for each case when the cases are commits, and otherwise none.
  std::vector<Commit> commits;
};

/// A bisection starts with a trial of each end.
inline constexpr int kFewestBisectTrials = 2;

/// Gives the Bisect design to an experiment that was read from `root`. The points of its sweep become its
/// cases, in the order in which the values are listed. Throws InputError when the cases have no order.
void make_bisection(const Field& root, Experiment& experiment);

}  // namespace paceline
