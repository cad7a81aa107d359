#pragma once

#include <optional>
#include <set>

#include "experiment/settings/log_settings.h"
#include "logs/log_report.h"
#include "logs/scan/prefixes.h"

namespace paceline::logs {

/// Evidence is one line that points to a failure, with what is needed to rank it against others.
struct Evidence {
  Failure failure;
  SignatureRole role = SignatureRole::kCause;
  std::optional<PrintedTime> time;
  /// Set when the file holds one rank's output alone.
  std::optional<int> file_rank;
};

/// Whether a cause ends all ranks at once. The scheduler prints it under any task's label, which then says
/// nothing.
inline bool strikes_whole_job(Cause cause) {
  return cause == Cause::kTimeLimit || cause == Cause::kNodeFailure;
}

/// FirstCause picks the first cause from all the evidence of a job, which arrives file by file, in the order
/// printed.
class FirstCause {
 public:
  explicit FirstCause(std::optional<int> first_dead_rank) : first_dead_rank_(first_dead_rank) {}

  /// Nothing later in this file can change the answer.
  bool settled() const { return file_.cause.has_value(); }
  void add(Evidence evidence);
  /// The job did one more step of its work.
  void note_progress() {
    if (file_.exception && !file_.exit_after_exception) progress_after_exception();
  }
  /// Python says at `line` that the exception just above was being handled.
  void note_handled(std::int64_t line);
  /// The launcher names the rank that failed first.
  void note_first_failed(const Origin& origin);
  void end_file();

  Failure failure() const;
  /// The first exception after which the job went on.
  const std::optional<Failure>& survived() const { return survived_; }

 private:
  /// The first evidence of each role that earlier lines do not explain.
  struct InFile {
    std::optional<Evidence> cause, late, exception, timeout, symptom, exit;
    bool exit_after_exception = false;
    int steps_after_exception = 0;
    /// The processes that have lost a peer.
    std::set<std::optional<int>> bereaved;
    std::optional<Origin> first_failed;
  };

  void progress_after_exception();
  std::optional<Evidence> first_in_file() const;
  bool comes_before(const Evidence& a, const Evidence& b) const;
  bool died_first(const Evidence& evidence) const;

  std::optional<int> first_dead_rank_;
  InFile file_;
  std::optional<Evidence> first_;
  bool first_dead_rank_has_reason_ = false;
  std::optional<Failure> survived_;
};

}  // namespace paceline::logs
