#pragma once

#include <map>
#include <string>
#include <vector>

#include "doors/cloudai/plan.h"
#include "experiment/experiment.h"

// Translates a scenario into the engine's experiments, cases and jobs.
namespace paceline::cloudai {

inline constexpr const char* kSearchesFolder = "searches";

/// A Part is one experiment of a scenario. Each search is a part, and the other cases are one together.
struct Part {
  Experiment experiment;
  /// The folder is the plan's root for the first part, and ROOT/searches/ID for the others.
  fs::path folder;
};

/// Gives the job of a point, or of every iteration of a plain case. Throws InputError if it cannot run here.
JobSpec to_job(const ScenarioPlan& plan, const TestRun& run);

/// Gives the secret values that $NAME stands for in the settings of a run and of its hooks.
Environment secrets_of(const ScenarioPlan& plan, const TestRun& run);

/// Gives the parts in the order in which they run. Throws InputError for what the system cannot run.
std::vector<Part> to_experiments(const ScenarioPlan& plan);

/// Release 0.1.0 stored no pass rules or metrics, so its runs take them from `fresh` when they resume.
void add_missing_rules(const Experiment& fresh, Experiment& stored);

/// Lists the folders in the plan's root that hold a journal.
std::vector<fs::path> run_folders(const ScenarioPlan& plan);

/// A RunIndex finds the run that a trial of the scenario's experiments stands for.
class RunIndex {
 public:
  explicit RunIndex(const ScenarioPlan& plan);
  /// Null for a case that the plan does not have.
  const TestRun* find(const std::string& case_name, int trial_number = 1) const;

 private:
  std::map<std::string, std::vector<const TestRun*>> runs_;
};

}  // namespace paceline::cloudai
