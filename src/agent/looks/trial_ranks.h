#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "inspect/look.h"

// These functions look at the ranks of a trial that this agent runs. Each blocks until it has ended.
namespace paceline::agent {

/// TrialRoots says below which processes a trial's ranks are to be found on this node.
struct TrialRoots {
  /// The agent's children that run or start the ranks.
  std::vector<int> children;
  /// Processes that have all these variables count too, unless there are none. The ranks that srun starts
  /// descend from Slurm.
  Environment marks;
};

/// A LookPlan says how long a look lasts, and what it includes.
struct LookPlan {
  /// These count from the first sample, which may have to wait for symbols.
  double seconds = 0;
  /// The samples end by this time on the monotonic clock all the same.
  double deadline = HUGE_VAL;
  /// NCCL's RAS answers for the whole job, so only one node asks it.
  bool asks_ras = false;
};

inspect::NodeLook look_at_trial(const TrialRoots& roots, const LookPlan& plan,
                                const std::function<bool()>& should_end);

/// Samples the ranks and their helpers some ten times a second, from when one of them has begun to write its
/// trace into `trace_folder`.
inspect::NodeLook profile_trial(const TrialRoots& roots, const fs::path& trace_folder,
                                const std::function<bool()>& should_end);

}  // namespace paceline::agent
