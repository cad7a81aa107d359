#pragma once

#include <string>
#include <vector>

#include "agent/node/watches.h"
#include "agent/run_job.h"
#include "inspect/hardware/health.h"

namespace paceline::agent {

/// A HealthWatch follows a node's hardware through a trial: the kernel's log by itself, and the GPUs and the
/// ports each through a paceline-telemetry. Those readers are no descendants of the agent and hold none of
/// its streams, so one that is stuck in a driver holds up nothing. A node without such devices starts none.
class HealthWatch {
 public:
  /// It does not wait for the first readings.
  HealthWatch(const Job& job, const Placement& placement);

  /// Saves the kernel's messages, and sets the record's `hardware`. It waits a few seconds at most.
  void finish(NodeRecord& record);

 private:
  struct Reader {
    std::string subject;
    Descriptor socket;
  };

  void start_reader(const std::string& subject, const Environment& variables);
  double patience(const NodeRecord& record) const;

  const Job& job_;
  const Placement& placement_;
  KernelLog kernel_log_;
  double started_;
  bool has_gpus_ = false;
  std::vector<Reader> readers_;
  inspect::Health health_;
};

}  // namespace paceline::agent
