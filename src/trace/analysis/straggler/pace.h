#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stats/summary.h"
#include "trace/analysis/matching.h"
#include "trace/analysis/straggler/own_time.h"

// This header measures how long each member of a series works between its exchanges.
namespace paceline::trace {

/// Nothing that happens fewer times than this is a pattern.
inline constexpr std::size_t kLeastRepeats = 4;

/// A round is the time from one exchange to the next that has work before it. Exchanges that follow each
/// other at once are thus in one round.
struct Round {
  /// How many of the series' exchanges came before the one that ends this round.
  std::uint32_t position = 0;
  /// Rounds between the same two calls have the same place, and places are numbered from 0.
  std::uint32_t place = 0;
  /// Most members took far longer than is usual at this place.
  bool is_long = false;

  /// The point of the program's step, as far as the trace shows it.
  std::uint32_t point() const { return 2 * place + (is_long ? 1 : 0); }
};

/// RoundTimes holds each member's own time in each round, in nanoseconds.
class RoundTimes {
 public:
  RoundTimes() = default;
  explicit RoundTimes(std::size_t members) : members_(members) {}

  std::size_t members() const { return members_; }
  std::size_t rounds() const { return times_.size() / members_; }
  std::span<float> operator[](std::size_t round) { return {times_.data() + round * members_, members_}; }
  std::span<const float> operator[](std::size_t round) const {
    return {times_.data() + round * members_, members_};
  }
  void add(std::span<const float> round) { times_.insert(times_.end(), round.begin(), round.end()); }

  /// For each round, the own time of its typical member: the lower median.
  std::vector<float> typical() const;

 private:
  std::size_t members_ = 1;
  std::vector<float> times_;
};

/// MemberPace says how much one member kept the others waiting.
struct MemberPace {
  int rank = 0;
  /// How often it was the last to begin a collective, and by how much in all.
  std::uint32_t times_last = 0;
  Nanoseconds last_by = 0;
};

/// Noise says how far apart synchronising collectives ended. On a busy machine ranks lose the processor
/// inside calls just as they do outside, so this measures what the machine does to them.
struct Noise {
  static constexpr double kSeveralTimeSlices = 25 * kMillisecond;

  double mean = 0;
  double sum = 0;
};

/// The longest delay that the machine's scheduler is likely to cause, in nanoseconds.
inline double longest_scheduling_delay(const std::optional<Noise>& noise) {
  return noise ? std::min(3 * noise->mean, Noise::kSeveralTimeSlices) : Noise::kSeveralTimeSlices;
}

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

/// SeriesPace is one series cut into rounds, with each member's own time in each.
struct SeriesPace {
  const Series* series = nullptr;
  std::vector<MemberPace> members;
  std::vector<Round> rounds;
  std::uint32_t places = 0;
  RoundTimes own;
  /// How many exchanges were measured, and the time that they span.
  std::uint32_t exchanges = 0;
  Nanoseconds span = 0;
  /// The length of the job, as the members saw it.
  Nanoseconds job_time = kLatestTime;
  /// The most that any one member spent in communication.
  Nanoseconds most_blocked = 0;
  /// A rank that is late by less than this is only printing a line or taking an interrupt.
  float least_excess = 0;
  /// The noise is unknown when the series has no synchronising collective.
  std::optional<Noise> noise;
  /// `measure_pace` leaves these to `find_pauses`.
  std::vector<Pause> pauses;
};

SeriesPace measure_pace(const EventTable& table, const Matching& matching, const Series& series,
                        const OwnTimes& own_times);

/// The value that has this fraction of the others below it, rounded down. Reorders `values`, which must not
/// be empty.
template <typename Number>
Number order_statistic(std::vector<Number>& values, double fraction) {
  const auto at =
      values.begin() + static_cast<std::ptrdiff_t>(fraction * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

template <typename Number>
Number lower_median(std::vector<Number> values) {
  return stats::median(std::move(values), stats::Middle::kLower);
}

/// For each of two or more members, the lower median of the other members' values.
template <typename Number>
std::vector<Number> medians_of_peers(std::vector<Number> values) {
  std::vector<Number> sorted = values;
  std::ranges::sort(sorted);
  const std::size_t middle = (sorted.size() - 2) / 2;
  for (Number& value : values) value = sorted[value > sorted[middle] ? middle : middle + 1];
  return values;
}

}  // namespace paceline::trace
