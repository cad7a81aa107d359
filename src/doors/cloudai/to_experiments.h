#pragma once

#include <map>
#include <string>
#include <vector>

#include "doors/cloudai/plan.h"
#include "engine/run_state.h"

namespace paceline::cloudai {

inline constexpr const char* kSearchesFolder = "searches";

/// A scenario is one experiment, except that each search is one of its own. They run one after another.
struct Part {
  Experiment experiment;
  /// The plan's root for the first, and ROOT/searches/ID for the others.
  fs::path folder;
};

/// Throws InputError for what the system cannot run.
std::vector<Part> to_experiments(const Plan& plan);

/// Release 0.1.0 stored no pass rules or metrics, so its runs take them from `fresh` when they resume.
void add_missing_rules(const Experiment& fresh, Experiment& stored);

/// The folders in the plan's root that hold a journal.
std::vector<fs::path> run_folders(const Plan& plan);

/// Finds the run that a trial of those experiments stands for.
class RunIndex {
 public:
  explicit RunIndex(const Plan& plan);
  /// Null for a case that the plan does not have.
  const TestRun* find(const std::string& case_name, int trial_number = 1) const;

 private:
  std::map<std::string, std::vector<const TestRun*>> runs_;
};

}  // namespace paceline::cloudai
