#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/to_experiments.h"
#include "doors/cloudai/workload.h"
#include "engine/result.h"

// Puts the engine's outcomes into CloudAI's terms. Nothing here decides whether a trial passed.
namespace paceline::cloudai {

/// A RunResult is what CloudAI's reports say about one run.
struct RunResult {
  /// A run is unknown when too little of it is recorded, as with CloudAI's own standalone runs.
  enum class Status { kNotRun, kPassed, kFailed, kUnknown, kCancelled };

  Status status = Status::kNotRun;
  std::string details;
  Reading reading;
  /// A point of a sweep that passed has an entry here for each of its objective's metrics.
  std::vector<std::optional<double>> observed;
  std::optional<double> reward;
  /// Why the run may not have reached its end, as in "stopped at its time limit". Empty when it did.
  std::string cut_short;
  /// How many trials the run has had; a search may run a point again.
  int visits = 0;
  /// If a search ran points again, its best point has the steps that the engine cannot tell from it.
  std::optional<std::vector<int>> ties;
};

/// Spells a status as the table of cases does: "PASSED".
std::string name_of(RunResult::Status status);

/// ScenarioResults holds the result of each run of a scenario that has ended so far.
class ScenarioResults {
 public:
  explicit ScenarioResults(const ScenarioPlan& plan) : index_(plan) {}

  const RunIndex& index() const { return index_; }

  /// Takes the journal's outcome of a trial that ran `job`, once its output is in the run's folder.
  void add_trial(const TestRun& run, const JobSpec& job, Outcome outcome);
  /// Has the engine judge the logs in folders that CloudAI itself wrote, for which there is no journal.
  void add_folders(const ScenarioPlan& plan);
  /// Takes a search's best point from the engine. If points ran again, their scores and ties come along.
  void take_ranking(const engine::Result& result);

  const RunResult& of(const TestRun& run) const;
  /// Lists the case's runs that have a result, in the order in which they got it.
  std::vector<const TestRun*> ended(const CasePlan& each) const;
  /// The engine's best point, or without one the point with the highest reward. Null when none has a reward.
  const TestRun* best(const CasePlan& each) const;
  /// Says whether any run failed or was cancelled.
  bool any_failed() const;

 private:
  void keep(const TestRun& run, RunResult result);

  RunIndex index_;
  std::map<const TestRun*, RunResult> results_;
  std::map<const TestCase*, std::vector<const TestRun*>> order_;
  std::map<const TestCase*, const TestRun*> best_;
};

}  // namespace paceline::cloudai
