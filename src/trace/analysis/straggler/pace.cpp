#include "trace/analysis/straggler/pace.h"

#include <map>
#include <numeric>
#include <utility>

#include "base/lists.h"
#include "stats/random.h"

namespace paceline::trace {
namespace {

constexpr float kLeastExcessOnHost = 500 * kMicrosecond;
constexpr float kLeastExcessOnDevice = 20 * kMicrosecond;
/// Keeps the sums of a damaged trace's times in range.
constexpr Nanoseconds kLongestRound = 3600 * kSecond;
/// Less than this share of the usual work between two exchanges is no work.
constexpr float kLeastShareOfWork = 0.1F;

/// Equal for exchanges that the same line of the program may have issued.
using Signature = std::uint64_t;
constexpr Signature kAnySignature = 0;

/// Gap is the time from one exchange to the next.
struct Gap {
  std::uint32_t position;
  Signature opening;
  Signature closing;
  bool ends_in_barrier;
};

/// The signatures of the exchanges on either side of a round's work.
using Bounds = std::pair<Signature, Signature>;

/// Numbers the rounds' places. A round with any opening goes to the commonest place that closes as it does,
/// and places that are too rare to be a part of the step share one number.
void number_places(std::vector<Bounds> bounds, SeriesPace& pace) {
  std::map<Bounds, std::size_t> counts;
  for (const Bounds& each : bounds) ++counts[each];
  std::map<Signature, std::pair<std::size_t, Signature>> commonest_openings;
  for (const auto& [each, count] : counts) {
    auto& commonest = commonest_openings[each.second];
    if (each.first != kAnySignature) commonest = std::max(commonest, {count, each.first});
  }
  for (Bounds& each : bounds) {
    if (each.first != kAnySignature) continue;
    --counts[each];
    each.first = commonest_openings[each.second].second;
    ++counts[each];
  }
  std::map<Bounds, std::uint32_t> places;
  for (std::size_t at = 0; at < bounds.size(); ++at) {
    const Bounds key = counts[bounds[at]] < kLeastRepeats ? Bounds() : bounds[at];
    pace.rounds[at].place = places.try_emplace(key, static_cast<std::uint32_t>(places.size())).first->second;
  }
  pace.places = static_cast<std::uint32_t>(places.size());
}

/// A round's quick members are held against the usual time of the slower ones, so that a straggler and
/// another member's pause do not together make a round long.
void mark_long_rounds(SeriesPace& pace) {
  std::vector<float> quick;
  std::vector<float> row;
  std::vector<std::vector<float>> by_place(pace.places);
  for (std::size_t at = 0; at < pace.rounds.size(); ++at) {
    row.assign(pace.own[at].begin(), pace.own[at].end());
    std::ranges::sort(row);
    quick.push_back(row[(row.size() - 1) / 4]);
    by_place[pace.rounds[at].place].push_back(row[row.size() / 2]);
  }
  const std::vector<float> usual = mapped(by_place, lower_median<float>);
  for (std::size_t at = 0; at < quick.size(); ++at)
    pace.rounds[at].is_long = quick[at] > 2 * usual[pace.rounds[at].place] + pace.least_excess;
}

/// PaceMeter takes a series' exchanges in order, and cuts the time between them into rounds.
class PaceMeter {
 public:
  PaceMeter(const EventTable& table, const Series& series, const OwnTimes& own_times)
      : table_(table), own_times_(own_times), pace_{.series = &series}, gap_times_(series.width) {}

  void measure(Exchange exchange) {
    if (!is_usable(exchange)) return;
    const Operation& operation = *exchange.front().operation;
    const bool is_first = pace_.members.empty();
    if (is_first) {
      for (const Part& part : exchange) pace_.members.push_back({.rank = part.rank});
      pace_.least_excess = operation.timing == Timing::kDevice ? kLeastExcessOnDevice : kLeastExcessOnHost;
      marks_.resize(exchange.size());
      blocked_.resize(exchange.size());
    } else if (!std::ranges::equal(exchange, pace_.members, {}, &Part::rank, &MemberPace::rank)) {
      return;
    }
    const Signature opening = std::exchange(last_signature_, signature_of(operation));
    if (!is_first && is_known(exchange)) {
      gaps_.push_back(
          {position_, opening, last_signature_, table_.kind_of(operation) == OperationKind::kBarrier});
      measure_gap(exchange);
      if (!pace_.series->point_to_point) note_last_arrival(exchange);
      if (synchronises(table_, operation) && operation.timing != Timing::kRequest) note_noise(exchange);
    }
    for (std::size_t at = 0; at < exchange.size(); ++at) marks_[at] = mark_of(exchange[at]);
    ++position_;
  }

  SeriesPace finish() {
    if (gaps_.empty()) return std::move(pace_);
    pace_.exchanges = static_cast<std::uint32_t>(gaps_.size());
    pace_.most_blocked = std::ranges::max(blocked_);
    if (noise_count_ > 0) pace_.noise = Noise{noise_sum_ / noise_count_, noise_sum_};
    number_places(join_gaps_into_rounds(), pace_);
    mark_long_rounds(pace_);
    return std::move(pace_);
  }

 private:
  /// When a member began an exchange, and its own time until then.
  struct Mark {
    Nanoseconds begin = 0;
    Nanoseconds own = 0;
  };

  const OwnTime& time_of(const Part& part) const { return own_times_[static_cast<std::size_t>(part.rank)]; }
  Mark mark_of(const Part& part) const { return {part.operation->begin, time_of(part).so_far[part.index]}; }

  Signature signature_of(const Operation& operation) const {
    return stats::mix(operation.call, table_.call_of(operation).uneven ? 0 : operation.bytes) | 1U;
  }

  bool is_usable(Exchange exchange) const {
    // What comes before set-up and after the last step is no part of the job's pace.
    return exchange.size() == pace_.series->width &&
           table_.kind_of(*exchange.front().operation) != OperationKind::kSetup && is_timed(exchange);
  }

  bool is_known(Exchange exchange) const {
    for (std::size_t at = 0; at < exchange.size(); ++at) {
      if (!time_of(exchange[at]).is_known({marks_[at].begin, exchange[at].operation->begin})) return false;
    }
    return true;
  }

  void measure_gap(Exchange exchange) {
    row_.clear();
    for (std::size_t at = 0; at < exchange.size(); ++at) {
      const Mark mark = mark_of(exchange[at]);
      const Nanoseconds whole = std::clamp<Nanoseconds>(mark.begin - marks_[at].begin, 0, kLongestRound);
      const Nanoseconds own = std::clamp<Nanoseconds>(mark.own - marks_[at].own, 0, whole);
      row_.push_back(static_cast<float>(own));
      blocked_[at] += whole - own;
      if (at == 0) pace_.span += whole;
    }
    gap_times_.add(row_);
  }

  void note_last_arrival(Exchange exchange) {
    const auto begin = [&](std::size_t at) { return exchange[at].operation->begin; };
    std::size_t last = 0;
    Nanoseconds runner_up = 0;
    for (std::size_t at = 1; at < exchange.size(); ++at) {
      runner_up = std::max(runner_up, std::min(begin(at), begin(last)));
      if (begin(at) > begin(last)) last = at;
    }
    ++pace_.members[last].times_last;
    pace_.members[last].last_by += std::min(begin(last) - runner_up, kLongestRound);
  }

  void note_noise(Exchange exchange) {
    const auto [earliest, latest] =
        std::ranges::minmax(exchange, {}, [](const Part& part) { return part.operation->end; });
    noise_sum_ += static_cast<double>(latest.operation->end - earliest.operation->end);
    ++noise_count_;
  }

  /// A gap in which most members have no work joins the next, and so does one that ends in an occasional
  /// barrier. A checkpoint between exchanges of its own thus falls into an ordinary round, beside all the
  /// like rounds that have none.
  std::vector<Bounds> join_gaps_into_rounds() {
    const std::vector<float> typical = gap_times_.typical();
    const auto mean = static_cast<float>(std::reduce(typical.begin(), typical.end(), 0.0) / pace_.exchanges);
    const float least_work = std::max(std::min(pace_.least_excess, kLeastShareOfWork * mean),
                                      kLeastShareOfWork * lower_median(typical));
    std::ptrdiff_t barriers_over_others = 0;
    for (std::size_t at = 0; at < gaps_.size(); ++at) {
      if (typical[at] >= least_work) barriers_over_others += gaps_[at].ends_in_barrier ? 1 : -1;
    }
    const bool has_few_barriers = barriers_over_others < 0;

    std::vector<Bounds> bounds;
    pace_.own = RoundTimes(row_.size());
    std::ranges::fill(row_, 0.0F);
    bool follows_barrier = false;
    for (std::size_t at = 0; at < gaps_.size(); ++at) {
      const Gap& gap = gaps_[at];
      const bool has_aside = std::exchange(follows_barrier, has_few_barriers && gap.ends_in_barrier) ||
                             std::ranges::max(row_) > std::max(typical[at] / 2, pace_.least_excess);
      std::ranges::transform(row_, gap_times_[at], row_.begin(), std::plus());
      if (typical[at] < least_work || follows_barrier) continue;
      bounds.emplace_back(has_aside ? kAnySignature : gap.opening, gap.closing);
      pace_.rounds.push_back({.position = gap.position});
      pace_.own.add(row_);
      std::ranges::fill(row_, 0.0F);
    }
    return bounds;
  }

  const EventTable& table_;
  const OwnTimes& own_times_;
  SeriesPace pace_;
  std::vector<Gap> gaps_;
  RoundTimes gap_times_;
  std::uint32_t position_ = 0;
  Signature last_signature_ = kAnySignature;
  double noise_sum_ = 0;
  double noise_count_ = 0;
  /// These are by member.
  std::vector<Mark> marks_;
  std::vector<Nanoseconds> blocked_;
  std::vector<float> row_;
};

}  // namespace

std::vector<float> RoundTimes::typical() const {
  std::vector<float> typical(rounds());
  std::vector<float> row;
  for (std::size_t round = 0; round < typical.size(); ++round) {
    row.assign((*this)[round].begin(), (*this)[round].end());
    typical[round] = order_statistic(row, 0.5);
  }
  return typical;
}

SeriesPace measure_pace(const EventTable& table, const Matching& matching, const Series& series,
                        const OwnTimes& own_times) {
  if (series.width < 2) return {.series = &series};
  PaceMeter meter(table, series, own_times);
  matching.for_each(series, [&](Exchange exchange) { meter.measure(exchange); });
  return meter.finish();
}

}  // namespace paceline::trace
