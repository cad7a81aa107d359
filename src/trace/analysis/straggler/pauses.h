#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "trace/analysis/straggler/pace.h"

// This header tells checkpoints and garbage collection from a rank's slowness.
namespace paceline::trace {

/// Pause is a round that took a member far longer than its other rounds at the same place.
struct Pause {
  /// This `member` stands for a pause of most members at once.
  static constexpr std::uint32_t kEveryone = ~std::uint32_t{0};

  enum class Rhythm : std::uint8_t {
    kIrregular,
    /// It recurs at even distances of several steps, but the other members pause likewise at other times.
    kInTurn,
    /// It recurs at even distances of several steps, as a checkpoint does.
    kRegular,
  };

  std::uint32_t member = 0;
  std::uint32_t round = 0;
  /// The time beyond the usual, in nanoseconds.
  float length = 0;
  Rhythm rhythm = Rhythm::kIrregular;
};

/// The series' pauses, in order of member and then of round.
std::vector<Pause> find_pauses(const SeriesPace& pace);

/// The members' own times, with these pauses taken out.
RoundTimes without(const std::vector<Pause>& pauses, RoundTimes own);

/// What the pauses cost the job, in which those of one round overlap.
Nanoseconds time_lost_to(const std::vector<Pause>& pauses);

/// PausedSeries is one series, with its pauses and the length of the job as its members saw it.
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
