#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/looks/lookout.h"
#include "agent/node/watches.h"
#include "agent/output_copier.h"
#include "agent/processes.h"
#include "base/process.h"
#include "job/node_record.h"

namespace paceline::agent {

/// What a backend writes to an agent's control stream to end its job. Closing the stream cancels the job.
/// When the stream is a socket, the agent answers in the same words as soon as it begins to stop.
std::string stop_request(StopReason reason);

/// A Supervisor watches over all processes below this one. It takes over signal handling, and adopts orphans
/// so that none can leave the tree; so only the agent has one, and one at a time.
class Supervisor {
 public:
  /// `control` may be -1. It also carries `LookRequest`s.
  Supervisor(const Job& job, const Placement& placement, int control);

  /// `record` has the step, rank and output name. Throws RunError.
  pid_t start(SpawnRequest request, ProcessRecord record, const Step& step);

  /// Between these two calls the ranks run, and their stacks are sampled and looked at before the time limit.
  void begin_looks() { lookout_.begin(); }
  void end_looks();

  /// Handles events until `done` holds (true), or the job must stop or `seconds` have passed (false).
  bool wait_until(const std::function<bool()>& done, std::optional<double> seconds = std::nullopt);
  bool is_running(pid_t pid) const { return running_.contains(pid); }

  /// Ends these processes and all below them.
  void stop(const std::vector<pid_t>& processes);
  /// Ends everything that is left, and closes its files.
  void stop_all();

  std::optional<StopReason> stop_reason() const { return stop_reason_; }
  /// Lets clean-up steps run after a process has failed. Returns false when the job was stopped from outside.
  bool carry_on_after_failure();
  bool went_idle() const { return idle_.went_idle(); }
  /// Why the trial's files may be incomplete, as on a full disk; empty when they are whole.
  const std::string& storage_error() const { return output_.loss().empty() ? disk_.fault() : output_.loss(); }
  /// The processes that have ended, in that order.
  const std::vector<ProcessRecord>& ended() const { return ended_; }

 private:
  struct Child {
    ProcessRecord record;
    bool may_fail;
  };

  void request_stop(StopReason reason);
  void wait_for_event(double seconds);
  void wait_while_stopping(const std::function<bool()>& done, double seconds);
  void read_control();
  void reap();
  void keep_output(bool a_process_ended);
  void terminate(const std::function<std::vector<pid_t>()>& targets, const std::function<bool()>& gone);
  Activity activity() const;

  fs::path folder_;
  int control_;
  SignalWatch signals_;
  double started_;
  std::optional<double> timeout_;
  double stop_grace_;
  /// Other nodes run this job too, and have not yet been given time to stop.
  bool has_peers_;
  IdleWatcher idle_;
  OutputCopier output_;
  DiskWatch disk_;
  Lookout lookout_;
  double next_disk_look_ = 0;
  std::map<pid_t, Child> running_;
  std::vector<ProcessRecord> ended_;
  bool has_descendants_ = false;
  std::optional<StopReason> stop_reason_;
  bool stopped_from_outside_ = false;
  bool must_stop_ = false;
};

}  // namespace paceline::agent
