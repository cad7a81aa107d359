#pragma once

#include <optional>
#include <set>
#include <string>

#include "agent/run_job.h"
#include "job/look_request.h"

namespace paceline::agent {

/// A Worker runs this node's part of a job in a child process, so that this one stays free to talk to the
/// engine and to the other nodes.
class Worker {
 public:
  Worker(const Job& job, Placement placement);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Cancels the job and waits for its end.
  ~Worker();

  /// Readable when `listen` has something to do; -1 after the end.
  int events() const { return control_.get(); }
  /// Returns, once, why the other nodes should stop too.
  std::optional<StopReason> listen();
  bool has_ended() const { return !control_.is_open(); }
  /// After the end: false when the child died before it could write the node's record.
  bool left_a_record() const;

  void stop(StopReason reason);
  void ask(const LookRequest& request);
  /// Returns, once, the message for the engine that answers the latest request.
  std::optional<Value> take_stacks();
  /// What the tracer shows of this node, as a `trace::PartialProgress`.
  Value progress();
  const fs::path& folder() const { return placement_.folder; }

 private:
  void tell(const std::string& line);

  std::string job_id_;
  Placement placement_;
  Descriptor control_;
  pid_t child_ = 0;
  bool told_others_ = false;
  std::optional<std::int64_t> awaited_look_;
  std::set<fs::path> foreign_traces_;
};

}  // namespace paceline::agent
