#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "base/files.h"
#include "base/value.h"
#include "trace/nanoseconds.h"

// Whether a running job is getting anywhere. The static node agent links this too.
namespace paceline::trace {

/// LiveProgress says whether a running job is moving or waiting.
struct LiveProgress {
  /// The processes that have made a traced call. After a run, 0 means that nothing was recorded.
  int processes = 0;
  /// Changes whenever a call begins or ends or a GPU finishes an operation. Fruitless polling leaves it
  /// alone.
  std::uint64_t count = 0;
  /// A living process is inside a call or polling for one, its GPU has yet to finish an operation, or it has
  /// issued an NCCL collective or message that a partner has not. False while CUDA graphs replay unseen.
  bool waiting = false;
  /// A living process is inside a call in which MPI or NCCL may be connecting to its peers.
  bool connecting = false;
};

/// The least that a wait must last to be a hang, where a healthy job gives the same picture. Ranks start,
/// connect and load their data at very different speeds, and a first checkpoint has no history.
inline constexpr Nanoseconds kLeastStallOfLongTask = 60 * kSecond;

/// Looks at a job that may still be running, without reading its events. Never throws for a missing or
/// damaged folder. A hang is `waiting` with an unchanged `count`.
LiveProgress probe_progress(const fs::path& folder);

/// Issued is what some members of one NCCL communicator have issued.
struct Issued {
  int size = 0;
  int members_seen = 0;
  std::uint64_t fewest_collectives = ~std::uint64_t{0};
  /// These two count only the members that are still using the communicator.
  std::uint64_t most_collectives = 0;
  bool is_in_use = false;
  /// Its upper half also holds the `message_balance`, since in a ring or an all-to-all each rank sends as
  /// often as it receives.
  std::uint64_t sends_less_receives = 0;

  void add(const Issued& others);
  bool is_unmatched() const;
};

/// PartialProgress is the progress of some of a job's processes. Whether a collective is unmatched shows only
/// in the sum of all.
struct PartialProgress {
  LiveProgress own;
  /// By the communicator's identity.
  std::map<std::uint64_t, Issued> issued;

  void add(const PartialProgress& others);
  LiveProgress whole() const;
};

/// Probes this machine's processes alone, since a network file system shows others' mapped files late.
/// `foreign` remembers which files to leave unopened next time.
PartialProgress probe_this_machine(const fs::path& folder, std::set<fs::path>& foreign);

Value to_value(const PartialProgress& progress);
PartialProgress partial_progress_from(const Value& value);

/// All files below the folder, which may be changing or missing.
std::vector<fs::path> files_in(const fs::path& folder);
/// The size of those files together.
std::uintmax_t bytes_in(const fs::path& folder);

}  // namespace paceline::trace
