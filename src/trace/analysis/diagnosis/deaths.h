#pragma once

#include <vector>

#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/wait_graph.h"

// How and when each rank died, before any is blamed.
namespace paceline::trace {

/// Longer than Paceline takes to stop a job.
constexpr Nanoseconds kStopping = 30 * kSecond;

enum class Manner : std::uint8_t {
  /// A fault, an abort, or an exit in the middle of the job.
  kOwn,
  /// SIGKILL, which may be meant for this rank or for the job.
  kKilled,
  /// SIGTERM and the like.
  kAsked,
  kStoppedByPaceline,
};

struct Death {
  int rank;
  Manner manner;
  const Ending* ending;
  /// They differ when only heartbeats tell.
  Nanoseconds earliest;
  Nanoseconds latest;
  /// It ended itself while waiting for others, as a rank does that loses a peer.
  bool is_reaction;
  /// It aborted on a peer's message that did not fit.
  bool is_provoked = false;
  /// It ended as it would after a time-out in a wait that the record leaves out.
  bool may_have_timed_out = false;

  bool is_like(const Death& other) const {
    return ending->fate == other.ending->fate && ending->code == other.ending->code;
  }
};

struct Deaths {
  /// By time.
  std::vector<Death> all;
  /// The ranks that exited with an error, but left no rank waiting.
  std::vector<int> failed_at_the_end;
};

Deaths find_deaths(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options);

/// A signal that no peer can bring about.
bool is_fault(const Ending& ending);
bool was_stopped(const DiagnoseOptions& options, int rank);

}  // namespace paceline::trace
