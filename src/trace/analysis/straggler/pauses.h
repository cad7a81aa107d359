#pragma once

#include <set>
#include <string>
#include <vector>

#include "trace/analysis/straggler/pace.h"

// This header tells checkpoints and garbage collection from a rank's slowness.
namespace paceline::trace {

/// The series' pauses, in order of member and then of round.
std::vector<Pause> find_pauses(const SeriesPace& pace);

/// The members' own times, with these pauses taken out.
RoundTimes without(const std::vector<Pause>& pauses, RoundTimes own);

/// What the pauses cost the job, in which those of one round overlap.
Nanoseconds time_lost_to(const std::vector<Pause>& pauses);

/// Sentences on the regular and the rotating pauses that cost the job something. The irregular pauses of
/// `slow` ranks are their slowness, and are left out.
std::vector<std::string> describe_pauses(const std::vector<SeriesPace>& all, const std::set<int>& slow);

/// A sentence on the rank that the others waited for longest, if that was long.
std::optional<std::string> describe_longest_waits(const EventTable& table,
                                                  const std::vector<SeriesPace>& all);

}  // namespace paceline::trace
