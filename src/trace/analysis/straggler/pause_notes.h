#pragma once

#include <set>
#include <string>
#include <vector>

#include "trace/analysis/straggler/pauses.h"

namespace paceline::trace {

/// One series, with its pauses and the length of the job as its members saw it.
struct PausedSeries {
  SeriesPace pace;
  std::vector<Pause> pauses;
  Nanoseconds job_time = 1;
};

/// Sentences on the regular and the rotating pauses that cost the job something. The irregular pauses of
/// `slow` ranks are their slowness, and are left out.
std::vector<std::string> describe_pauses(const std::vector<PausedSeries>& all, const std::set<int>& slow);

/// A sentence on the rank that the others waited for longest, if that was long.
std::optional<std::string> describe_longest_waits(const EventTable& table,
                                                  const std::vector<PausedSeries>& all);

}  // namespace paceline::trace
