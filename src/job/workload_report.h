#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "job/finding.h"

namespace paceline {

/// Every process of a trial finds the trial's folder, and a seed that is its own, in these variables.
inline constexpr const char* kTrialDirVariable = "PACELINE_TRIAL_DIR";
inline constexpr const char* kTrialSeedVariable = "PACELINE_TRIAL_SEED";

/// Rank 0 writes this into the trial's folder before any rank exits, since one failing rank ends the rest.
inline constexpr const char* kWorkloadReportFile = "workload.json";

/// A WorkloadReport is what a workload knows about its own trial that a log would say less exactly.
struct WorkloadReport {
  int ranks = 0;
  std::vector<Finding> findings;
  /// Without warm-up.
  std::vector<double> step_times_ms;
  std::map<std::string, double> metrics;
  /// What the user should know, such as settings that had no effect.
  std::vector<std::string> notes;
  std::int64_t iterations_planned = 0;
  std::int64_t iterations_done = 0;
  std::int64_t iterations_failed = 0;
  std::optional<std::int64_t> first_failed_iteration;
};

Value to_value(const WorkloadReport& report);
WorkloadReport read_workload_report(const Field& root);
/// Nothing when the trial's workload wrote none.
std::optional<WorkloadReport> find_workload_report(const fs::path& trial_folder);

}  // namespace paceline
