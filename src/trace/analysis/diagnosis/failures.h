#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/finding.h"
#include "trace/analysis/diagnose.h"
#include "trace/analysis/diagnosis/wait_graph.h"
#include "trace/analysis/matching.h"

// This header has the searches for a hang, a crash and a mismatch.
namespace paceline::trace {

/// A job that has ended gave someone a reason to end it. One that still runs gets the benefit of the doubt.
inline constexpr Nanoseconds kLeastStallOfEndedJob = kSecond;
/// A wait of this length is a hang, however long the job has paused before.
inline constexpr Nanoseconds kSureStall = 300 * kSecond;

/// Patience decides how long a wait must have lasted to be a hang.
class Patience {
 public:
  Patience(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options);

  /// How long this rank must have waited, going by the longest pause that it has had before.
  Nanoseconds of_waiter(int rank) const;
  /// How long a wait for these ranks must last if they may be connecting or writing a checkpoint; else 0.
  Nanoseconds with(const std::vector<int>& awaited) const;

  bool is_running(int rank) const { return table_.record_of(rank).ending.fate == Fate::kRunning; }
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

/// HangDetails holds what a hang's finding tells beside its culprits. docs/diagnosis.md explains each under
/// its name.
struct HangDetails {
  std::vector<int> waiting;
  std::vector<int> cycle;
  std::vector<int> unrecorded;
  std::vector<int> suspects;
  std::vector<int> gpu_stuck;
  bool connecting = false;
  std::optional<Nanoseconds> lasted;
};

Finding make_hang(const EventTable& table, std::vector<int> culprits, std::string evidence,
                  const HangDetails& details);

/// HangSearch is a hang, or the reason why a wait is not yet one.
struct HangSearch {
  std::optional<Finding> hang;
  /// Who was waiting for whom, when that falls short of a hang.
  std::string note;
  std::optional<Nanoseconds> undecided_for;
};

/// Waiting counts only up to `until`, when a rank died and waiting became the natural thing to do.
HangSearch find_hang(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                     Nanoseconds until);

/// Crash is a crash's finding, and when the first rank died.
struct Crash {
  Finding finding;
  Nanoseconds time = 0;
  /// The first to die was waiting, and ended itself as a time-out would have it.
  bool gave_up_waiting = false;
};

/// The rank that died first, and of its own accord. A job that was stopped gets a note on who stopped it.
std::optional<Crash> find_crash(const EventTable& table, const WaitGraph& graph,
                                const DiagnoseOptions& options, std::vector<std::string>& notes);

/// Mismatch is a collective or message on which the ranks disagree.
struct Mismatch {
  Finding finding;
  CommunicatorId communicator = 0;
  /// The ranks went on in step, so it explains no later hang or crash.
  bool survived = false;
  /// The trace sees only its queueing, and so cannot follow who came to wait for it.
  bool is_unseen = false;
};

/// Each communicator's first collective on whose kind, size, type, root or reduction the members disagree,
/// earliest first. Of several with the same culprits only the first is kept. Failing those, NCCL's messages
/// of unequal size.
std::vector<Mismatch> find_mismatches(const EventTable& table, const Matching& matching);

/// Corrects the searches by what PyTorch saw of each GPU, where the operations do not show that. Work that
/// stayed unfinished is a hang, and a rank that has some is neither idle nor, when it aborts, a crash of its
/// own.
void weigh_backlogs(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                    HangSearch& search, std::optional<Crash>& crash);

}  // namespace paceline::trace
