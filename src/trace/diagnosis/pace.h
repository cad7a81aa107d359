#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "trace/matching.h"

// Arriving last proves nothing, since a rank may have been kept waiting in another communicator. What marks a
// straggler is its own time: the time between two exchanges that it spent outside all communication.
namespace paceline::trace {

/// Where calls only queue work, a rank waits for its peers unseen, in some later call to its device.
bool shows_waiting(const Rank& rank);

using Stretch = std::pair<Nanoseconds, Nanoseconds>;
/// When the rank was held in communication that came to an end. In order of beginning; they may overlap.
std::vector<Stretch> blocked_stretches(const EventTable& table, const Rank& rank);

/// For each rank and operation, the rank's own time so far. Empty for a rank whose waiting cannot be seen.
using OwnTimes = std::vector<std::vector<Nanoseconds>>;
OwnTimes measure_own_times(const EventTable& table);

/// A round is the time from one exchange to the next.
struct LateRound {
  std::uint32_t round;
  /// The rank's own time beyond that of its typical peer.
  Nanoseconds excess;
};

struct MemberPace {
  int rank = 0;
  Nanoseconds own = 0;
  /// Of its typical peer, round by round.
  Nanoseconds typical = 0;
  /// The rounds in which its excess stood out from the noise.
  std::vector<LateRound> late;
  /// How often it was the last to begin a collective, and by how much in all.
  std::uint32_t times_last = 0;
  Nanoseconds last_by = 0;
};

struct SeriesPace {
  const Series* series = nullptr;
  std::uint32_t rounds = 0;
  std::vector<MemberPace> members;
  /// The most that any one member spent in communication.
  Nanoseconds most_blocked = 0;
  /// How far apart synchronising collectives ended, summed: on a busy machine ranks lose the processor inside
  /// calls just as they do outside. Nothing when the series has no such collective.
  std::optional<Nanoseconds> noise;
};

SeriesPace measure_pace(const EventTable& table, const Matching& matching, const Series& series,
                        const OwnTimes& own_times);

}  // namespace paceline::trace
