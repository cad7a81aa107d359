#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "trace/table.h"

// This header works out what each rank was stuck in when its record ended.
namespace paceline::trace {

/// Stage says what a rank has done about one collective.
enum class Stage : std::uint8_t {
  kNeverIssued,
  /// Issued, and waiting behind an operation that the rank is stuck in.
  kQueued,
  kInside,
  /// Issued, and the source cannot see what became of it.
  kIssued,
  kFinished,
};

/// Names a rank's counter of sequence numbers: the communicator, the kind where kinds are counted apart, and
/// the peer's rank for messages.
using CountKey = std::tuple<CommunicatorId, int, int>;
CountKey key_of(const EventTable& table, const Operation& operation);
/// The counter with which the peer numbers the other end of the messages that `rank` counts under `key`.
CountKey other_end(int rank, const CountKey& key);

inline bool is_queued_work(const Operation& operation) {
  return operation.timing == Timing::kEnqueue || operation.timing == Timing::kDevice;
}

/// Gloo reports a lost peer or a time-out by failing the operation, and has no other errors that are common.
bool is_gloo(const EventTable& table, const Operation& operation);

/// FinalState says where one rank stood when its record ended.
struct FinalState {
  /// How far it got with one counter's operations.
  struct Count {
    std::uint64_t last_issued = 0;
    /// From here on, what is not unfinished may or may not have finished.
    std::uint64_t first_unseen = kNoSequence;
    std::set<std::uint64_t> unfinished;
  };

  /// The rank has a whole record. Of any other rank nothing below is known.
  bool is_known = false;
  /// The operations that it cannot get past. Later ones only queue behind these.
  std::vector<const Operation*> stuck_in;
  /// When it last began or finished an operation.
  Nanoseconds last_active = 0;
  /// Its heartbeat stopped at about `last_active`, while the job's went on.
  bool is_silent = false;
  /// A rank that is stuck only in Gloo's collectives need not be waiting for them.
  BesideWork beside_work = BesideWork::kWaits;
  std::map<CountKey, Count> counts;

  Stage stage_of(const EventTable& table, const Operation& collective) const;
};

/// Each rank's state, or an empty list when no rank is stuck in anything.
std::vector<FinalState> final_states(const EventTable& table);

}  // namespace paceline::trace
