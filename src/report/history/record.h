#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/journal.h"
#include "engine/result.h"

// What the history keeps of a run: names and numbers. Commands, variables, parameters and output may hold
// secrets, and stay in the run's folder.
namespace paceline::report {

/// A MetricRecord is the median of one metric of one case.
struct MetricRecord {
  std::string name;
  std::string unit;
  Direction better = Direction::kUnknown;
  stats::Estimate median;
};

/// A CaseRecord holds one case's counts of trials and its medians.
struct CaseRecord {
  std::string name;
  int passed = 0;
  int failed = 0;
  int errors = 0;
  std::vector<MetricRecord> metrics;
};

/// A RunRecord is one run's entry in the history.
struct RunRecord {
  std::string id;
  std::string name;
  /// Unix seconds.
  double started = 0;
  /// Absolute, as it was when the run was added.
  std::string folder;
  bool finished = false;
  int exit_status = 0;
  std::optional<std::string> best;
  int passed = 0;
  int failed = 0;
  int errors = 0;
  std::vector<CaseRecord> cases;
  /// The hosts that the run named, each with a fleet's verdict on it or the kind of a finding.
  std::map<std::string, std::string> hosts;
};

RunRecord make_record(const engine::RunIdentity& identity, const engine::RunState& state,
                      const engine::Result& result, const fs::path& folder);

/// The runs in `folder` and in the folders below it. Throws InputError when there are none.
std::vector<fs::path> find_runs(const fs::path& folder);
/// From the run's journal alone. Throws InputError.
RunRecord read_record(const fs::path& run_folder);

}  // namespace paceline::report
