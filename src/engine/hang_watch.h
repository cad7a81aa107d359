#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/hang_report.h"
#include "experiment/job_spec.h"
#include "launch/backend.h"

// This header keeps `hang_timeout` and `hang_warning`.
namespace paceline::engine {

/// HangNews is what a HangWatch has just found out.
struct HangNews {
  /// A stall has lasted for `hang_warning`, and its report is in the trial's folder.
  std::optional<Finding> stall;
  /// The stall that was reported has ended, after so many seconds.
  std::optional<double> moved_after;
  /// A stall has lasted for `hang_timeout`. The nodes have had their look, and keep it when they are stopped.
  bool must_stop = false;
};

/// A HangWatch follows the progress of one job. Before it reports or stops a stall it has all nodes look at
/// their ranks, and waits for them, so that no node sees its peers frozen or gone.
class HangWatch {
 public:
  HangWatch(const JobSpec& spec, std::string job_id, fs::path folder);

  /// Called several times a second. `now` is in monotonic seconds.
  HangNews poll(launch::Backend& backend, double now);
  /// The `hang_timeout` that applied at the last probe, which is longer while ranks connect.
  std::optional<double> applied_timeout() const;

 private:
  /// A PendingLook is a request whose answers are awaited.
  struct PendingLook {
    LookRequest request;
    bool is_for_stop = false;
    double deadline = 0;
    std::optional<std::uint64_t> progress;
  };

  void probe(launch::Backend& backend, double now, HangNews& news);
  void note_movement(double now, HangNews& news);
  bool has_stood_for(const std::optional<double>& limit) const;
  void report_stall(const LookAnswers& looks, double now);
  void save_report() const;

  std::optional<double> timeout_;
  std::optional<double> warning_;
  std::string job_id_;
  fs::path folder_;
  std::optional<std::uint64_t> progress_;
  double progressed_at_ = 0;
  /// When the backend last told of the job's progress. Its next answer is no older than that.
  double answered_at_ = 0;
  /// The job has surely stood still for so many seconds.
  double still_for_ = 0;
  /// No stall counts that is shorter.
  double least_stall_ = 0;
  double next_probe_ = 0;
  std::optional<PendingLook> look_;
  std::optional<HangReport> report_;
  /// When the job first moved after the reported stall, until that has been told.
  std::optional<double> moved_at_;
};

}  // namespace paceline::engine
