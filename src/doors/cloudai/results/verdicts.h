#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "doors/cloudai/to_experiments.h"
#include "doors/cloudai/workload.h"
#include "engine/result.h"

namespace paceline::cloudai {

struct Verdict {
  /// Unknown is for a run of which too little is recorded, such as CloudAI's standalone ones.
  enum class Status { kNotRun, kPassed, kFailed, kUnknown, kCancelled };

  Status status = Status::kNotRun;
  std::string details;
  Reading reading;
  /// The workload's metrics, by the engine's names.
  std::map<std::string, double> metrics;
  /// For a point of a sweep that passed: a value for each of its objective's metrics.
  std::vector<std::optional<double>> observed;
  std::optional<double> reward;
  /// Why it may not have run to its end: "stopped at its time limit". Empty when it did.
  std::string cut_short;
  int visits = 0;
};

/// "PASSED"
std::string name_of(Verdict::Status status);

/// What is known of a scenario's runs so far.
class Verdicts {
 public:
  explicit Verdicts(const Plan& plan) : plan_(plan) {}

  /// Judges a trial whose output has been collected, and makes `outcome` agree: with the workload's own
  /// check, and with CloudAI's metrics beside the engine's.
  void add_trial(const TestRun& run, const fs::path& trial_folder, Outcome& outcome);
  /// Judges the runs that have no trial by what their folders hold.
  void add_folders();
  /// After a search that ran its leaders again, no single visit decides: the scores, the best point and its
  /// ties become the engine's.
  void take_ranking(const engine::Result& result, const RunIndex& index);

  const Verdict& of(const TestRun& run) const;
  /// The case's runs that have a verdict, in the order in which they got it.
  std::vector<const TestRun*> ended(const CasePlan& each) const;
  /// Never one that failed. Null when none has a reward.
  const TestRun* best(const CasePlan& each) const;
  /// The steps that the engine cannot tell from the best. Nothing when it did not choose that.
  std::optional<std::vector<int>> ties(const CasePlan& each) const;
  /// Or was cancelled.
  bool any_failed() const;

 private:
  void keep(const TestRun& run, Verdict verdict);

  const Plan& plan_;
  std::map<const TestRun*, Verdict> verdicts_;
  std::map<const TestCase*, std::vector<const TestRun*>> order_;
  std::map<const TestCase*, const TestRun*> confirmed_;
  std::map<const TestRun*, std::vector<int>> ties_;
};

}  // namespace paceline::cloudai
