#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "launch/backend.h"

namespace paceline::testing {

/// An Attempt is the script of one job on the fake backend. Time is counted in calls of `wait`.
struct Attempt {
  static constexpr int kForEver = 1'000'000;

  /// How long the job is queued, and how long it then runs.
  int queued = 0;
  int runs = 1;
  int exit_code = 0;
  /// What the backend reports. With an `error`, no node leaves a record.
  launch::JobEnd end;
  std::string storage_error;
  /// The job ends as scripted, although it was cancelled.
  bool outruns_cancel = false;
};

/// FakeBackend runs no process: it writes the records that a node agent would, as each job's script says. Its
/// jobs outlive a run loop, as a cluster's do, so a second loop can adopt them.
class FakeBackend : public launch::Backend {
 public:
  /// The attempts of each trial, by a name such as "a #1". A trial with none left passes at once.
  std::map<std::string, std::deque<Attempt>> scripts;
  /// What happens just before the call of `wait` with this number, counted from 1.
  std::map<int, std::function<void()>> before_wait;
  /// Called once a job has been accepted, before the loop hears its handle.
  std::function<void(const Job&)> after_submit;
  std::size_t room = 1;

  /// What has happened, in order: "submit a #1", "cancel a #1", "end a #1", "adopt a #1 as job-1".
  std::vector<std::string> events;
  /// The id of each job that was submitted.
  std::vector<std::string> job_ids;

  /// Forgets the running jobs, as when they die with Paceline.
  void lose_jobs() { jobs_.clear(); }

  std::size_t capacity() const override { return room; }
  std::string submit(const Job& job, const fs::path& folder) override;
  bool adopt(const Job& job, const fs::path& folder, const std::string& handle) override;
  std::vector<launch::JobEnd> wait(double seconds) override;
  bool has_begun(const std::string& job_id) override;
  void cancel(const std::string& job_id, StopReason reason) override;
  std::optional<trace::LiveProgress> progress(const std::string& /*job_id*/) override { return std::nullopt; }

 private:
  struct Running {
    std::string id;
    std::string name;
    fs::path folder;
    Attempt attempt;
    std::optional<StopReason> stopped;
  };

  Running& running(const std::string& job_id);
  static void write_record(const Running& job);

  std::vector<Running> jobs_;
  int waits_ = 0;
};

}  // namespace paceline::testing
