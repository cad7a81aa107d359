#pragma once

#include <cstdint>
#include <vector>

#include "trace/analysis/straggler/pace.h"

// The test that tells a slow member from an unlucky one. If the members are alike, then whatever their work's
// distribution, each is as likely as any other to be among the late ones of a round. So the number of a
// member's late rounds has a binomial bound, which is corrected for every margin and point of the step that
// is tried.
namespace paceline::trace {

/// A rank is a straggler only if it costs this share of the job's time, and at least `kLeastCost`.
inline constexpr double kLeastShareOfJob = 0.05;
inline constexpr Nanoseconds kLeastCost = 25 * kMillisecond;

/// Lateness says how late one member of a series was, and how likely that is to be chance.
struct Lateness {
  /// The member's own time, and that of its median peer.
  Nanoseconds own = 0;
  Nanoseconds typical = 0;
  /// At most this is the chance that a member like its peers seems so late. It is 1 for a member whose
  /// lateness is within its peers' spread or the machine's noise, or costs too little.
  double chance = 1;
  /// What `chance` would be, had the machine been known to be quiet.
  double chance_if_quiet = 1;
  /// The rounds that the member was late for, and that its median peer was late for by the same margin.
  std::uint32_t late_rounds = 0;
  std::uint32_t late_rounds_of_peer = 0;
};

/// Measures each member. `own` stands in for the series' own times, and the `excused` pauses do not count
/// against their members. The series must have at least `kLeastRepeats` rounds.
std::vector<Lateness> measure_lateness(const SeriesPace& pace, const RoundTimes& own,
                                       const std::vector<Pause>& excused, Nanoseconds least_cost);

/// The chance that a member would get by being the only late one in every round, or 1 when a modest delay in
/// so few rounds would be put down to noise.
double least_chance(const SeriesPace& pace);

}  // namespace paceline::trace
