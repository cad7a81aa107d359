#pragma once

#include <mutex>

#include "job/workload_report.h"
#include "race/blame.h"

namespace paceline::race {

/// Builds the report of a run. The watchdog may ask for it at any moment.
class Tally {
 public:
  /// `hosts` has each rank's.
  void begin(const Plan& plan, std::vector<std::string> hosts, std::vector<std::string> notes);
  void count_iteration(double seconds, std::int64_t bytes_checked);
  /// Verdicts against the same ranks become one finding. Returns it when it is new.
  std::optional<Finding> add(const Verdict& verdict, bool planted);

  /// `ending` is what cut the run short, if anything did.
  WorkloadReport report(const std::optional<Finding>& ending = {}) const;

 private:
  struct Merged {
    Finding first;
    std::vector<int> suspects;
    std::map<std::string, std::int64_t> by_operation;
    std::int64_t iterations = 0;
    std::int64_t last_iteration = -1;
  };

  Finding with_hosts(Finding finding) const;

  mutable std::mutex mutex_;
  std::optional<Plan> plan_;
  std::vector<std::string> hosts_;
  WorkloadReport report_;
  std::vector<Merged> merged_;
  std::int64_t last_failed_ = -1;
  std::int64_t compute_mismatches_ = 0;
  std::int64_t omitted_ = 0;
};

/// For a person, in lines.
std::string to_text(const WorkloadReport& report);
std::string to_text(const Finding& finding);

}  // namespace paceline::race
