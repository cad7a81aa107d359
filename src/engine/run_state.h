#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "experiment/experiment.h"
#include "job/job.h"
#include "stats/sequential.h"

namespace paceline {
class Space;
}

namespace paceline::engine {

/// A Trial is one planned run of a case. It may take several attempts, and has one outcome.
struct Trial {
  std::size_t case_index = 0;
  /// The trial's number within its case, from 1.
  int number = 0;
  std::size_t round = 0;
  int attempts = 0;
  /// The backend's name for the latest attempt's job.
  std::string handle;
  /// Whether some attempt has reached its nodes. It is noted only when another case waits for that.
  bool begun = false;
  std::optional<Outcome> outcome;
  /// In a fleet, the indexes of the hosts on which it runs.
  std::vector<std::size_t> hosts;
};

/// A Combination is a case that the planner made: the baseline with the variables of several other cases.
struct Combination {
  std::string name;
  /// Indexes of the experiment's own cases, ascending.
  std::vector<std::size_t> parts;
  /// Whether a screen made it, to look for a cure among its parts.
  bool is_group = false;
};

/// A Round is one trial each of some cases, in the order in which they start.
struct Round {
  /// A new combination, which takes the next case index.
  std::optional<Combination> added;
  std::vector<std::size_t> cases;
  /// New points of a sweep, which take the next case indexes.
  std::vector<Point> points;
  /// In a fleet, the hosts of each of `cases`.
  std::vector<std::vector<std::size_t>> hosts;
  /// New groups of a screen, which take the next case indexes.
  std::vector<Combination> groups;
};

/// CaseCounts sums up a case's trials in complete rounds. Failures end first, so part of a round would
/// mislead.
struct CaseCounts {
  int passed = 0;
  int failed = 0;
  int errors = 0;
  /// The errors that a lost node does not explain. The fault may be hiding in them.
  int doubtful_errors = 0;
  /// The doubtful errors in rounds in which the baseline passed.
  int doubtful_alone = 0;
  /// The rounds in which only the case failed, and those in which only the baseline did.
  stats::Discordant discordant;
  /// The goal's metric, in this case and in the baseline, for each round in which both have one.
  std::vector<std::pair<double, double>> scores;
  /// For a combination, how many others had met the baseline before it did; nothing until it has. A screen
  /// counts the experiment's own cases in the same way, apart from the combinations.
  std::optional<int> confirmation;

  stats::Count failures() const { return {failed, passed + failed}; }
  int trials() const { return passed + failed + errors; }
};

/// Whether the outcome is an error that the case's settings may have caused, such as a time-out in place of a
/// crash.
bool is_doubtful_error(const Outcome& outcome);

/// RunState is what the journal's events add up to. Planners and verdicts depend on nothing else.
class RunState {
 public:
  explicit RunState(Experiment experiment);

  const Experiment& experiment() const { return experiment_; }

  /// The experiment's cases come first, then the combinations. A search's sweep has only the points planned
  /// so far.
  std::size_t case_count() const { return by_case_.size(); }
  const Case& case_at(std::size_t index) const;
  const std::vector<Combination>& combinations() const { return combinations_; }
  /// Null for one of the experiment's own cases.
  const Combination* combination_at(std::size_t index) const;

  /// Only a search has a space and points.
  const Space& space() const { return *space_; }
  const Point& point_at(std::size_t index) const;
  /// The points that have a trial, planned or ended.
  const std::set<Point>& tried_points() const { return tried_points_; }
  /// The cases of a search whose first trial gave a score, the best first, each after its cost: the score,
  /// negated if more is better. With this list, the planner need not go through all points.
  const std::set<std::pair<double, std::size_t>>& first_scores() const { return first_scores_; }

  const std::vector<Trial>& trials() const { return trials_; }
  /// Indexes into `trials`, by number.
  const std::vector<std::size_t>& trials_of(std::size_t case_index) const { return by_case_[case_index]; }
  std::size_t rounds() const { return round_ends_.size(); }
  bool all_ended() const { return complete_rounds_ == rounds(); }
  std::size_t ended_count() const { return ended_; }
  /// Every trial before this one has ended.
  std::size_t first_unended() const { return first_unended_; }

  const CaseCounts& counts(std::size_t case_index) const { return counts_[case_index]; }
  const CaseCounts& baseline_counts() const { return counts_[experiment_.baseline]; }
  /// Returns the case's outcomes in complete rounds.
  std::vector<const Outcome*> outcomes(std::size_t case_index) const;

  void provide_secrets(const Environment& known);
  void plan(const Round& round);
  void start(std::size_t trial, std::string handle);
  void begin(std::size_t trial) { trials_[trial].begun = true; }
  void end(std::size_t trial, Outcome outcome);

 private:
  void add_case(Case added);
  void add_combination(const Combination& added);
  void count_round(std::size_t first, std::size_t last);

  Experiment experiment_;
  std::size_t own_cases_;
  std::shared_ptr<const Space> space_;
  std::vector<Point> points_;
  std::set<Point> tried_points_;
  std::set<std::pair<double, std::size_t>> first_scores_;
  std::vector<Combination> combinations_;
  std::vector<Case> added_cases_;
  std::vector<Trial> trials_;
  std::vector<std::vector<std::size_t>> by_case_;
  std::vector<CaseCounts> counts_;
  std::vector<std::size_t> round_ends_;
  std::size_t first_unended_ = 0;
  std::size_t complete_rounds_ = 0;
  std::size_t ended_ = 0;
  int confirmations_ = 0;
  int screened_confirmations_ = 0;
};

/// Whether the experiment is a triage with `screen: true`.
bool screens_in_groups(const Experiment& experiment);

/// Returns the job of a case's trial, as it is submitted but for its id. `directory` is where the run was
/// started.
Job trial_job(const Experiment& experiment, const Case& of, int number, const fs::path& directory);

}  // namespace paceline::engine
