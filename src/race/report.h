#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "job/workload_report.h"
#include "race/payloads.h"

// This header decides which rank caused the damage that was seen, and builds the run's report.
namespace paceline::race {

/// Ruling is the judgement on one piece of damage, however many ranks saw it.
struct Ruling {
  /// The sighting that lies closest to the cause.
  Damage damage;
  /// The ranks that saw it.
  std::vector<int> observers;
  /// Empty when the evidence singles out no rank. Then, and only then, there are suspects.
  std::vector<int> culprits;
  std::vector<int> suspects;
  std::string reason;
  /// It rests on who saw the damage, and a follow-up may overturn it.
  bool presumed = false;
};

/// Judges all that the ranks saw in one iteration and its follow-up. A rank with no entry for a task must
/// have found that task's buffers intact.
std::vector<Ruling> judge(const Schedule& schedule, const std::vector<Damage>& seen);

/// ReportBuilder builds the report of a run. The watchdog may ask for it at any moment.
class ReportBuilder {
 public:
  /// `hosts` has each rank's.
  void begin(const Schedule& schedule, std::vector<std::string> hosts, std::vector<std::string> notes);
  void count_iteration(double seconds, std::int64_t bytes_checked);
  /// Rulings against the same ranks become one finding. Returns it when it is new.
  std::optional<Finding> add(const Ruling& ruling, bool planted);

  /// `ending` is what cut the run short, if anything did.
  WorkloadReport build(const std::optional<Finding>& ending = {}) const;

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
  std::optional<Schedule> schedule_;
  std::vector<std::string> hosts_;
  WorkloadReport report_;
  std::vector<Merged> merged_;
  std::int64_t last_failed_ = -1;
  std::int64_t compute_mismatches_ = 0;
  std::int64_t omitted_ = 0;
};

/// For a person, in lines.
std::string to_text(const WorkloadReport& report);
/// The same for the report of node-check or link-check, which has no iterations.
std::string check_to_text(const WorkloadReport& report);

}  // namespace paceline::race
