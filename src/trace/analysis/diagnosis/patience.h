#pragma once

#include <optional>
#include <vector>

#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/wait_graph.h"

namespace paceline::trace {

/// A job that has ended gave someone a reason to end it. One that still runs gets the benefit of the doubt.
inline constexpr Nanoseconds kLeastStallOfEndedJob = kSecond;
/// A wait of this length is a hang, however long the job has paused before.
inline constexpr Nanoseconds kSureStall = 300 * kSecond;

/// Decides how long a wait must have lasted to be a hang.
class Patience {
 public:
  Patience(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options);

  /// For a rank that waits, going by its own history.
  Nanoseconds of_waiter(int rank) const;
  /// For waits that end at these ranks, where a healthy job can give the same picture for long; else 0.
  Nanoseconds with(const std::vector<int>& awaited) const;

  /// The rank is inside the first call of its kind, in which NCCL connects to its peers.
  bool is_connecting(int rank) const;
  /// The rank lives and is in no operation, as while it writes a checkpoint.
  bool is_elsewhere(int rank) const;

 private:
  const EventTable& table_;
  const WaitGraph& graph_;
  /// What the user has set, or 0 for a job that was stopped as hung.
  std::optional<Nanoseconds> given_;
};

}  // namespace paceline::trace
