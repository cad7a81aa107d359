#include "trace/diagnosis/pace.h"

#include <algorithm>
#include <utility>

namespace paceline::trace {
namespace {

/// Below these a rank is only printing a line or taking an interrupt.
constexpr Nanoseconds kLeastExcessOnHost = 500 * kMicrosecond;
constexpr Nanoseconds kLeastExcessOnDevice = 20 * kMicrosecond;
constexpr double kLeastSlowdown = 0.1;

/// How far an excess must stand out, as a multiple of the peers' own time or else of the noise. Sharing cores
/// stretches equal work unevenly, by up to a half among several ranks. Of two, one may have a core to itself.
struct Margins {
  double over_peers;
  double over_noise;
};
constexpr Margins kMarginsInGroup = {0.9, 2};
constexpr Margins kMarginsInPair = {1.5, 100};

std::vector<Nanoseconds> own_times_of(const EventTable& table, const Rank& rank) {
  if (!shows_waiting(rank)) return {};

  struct Block {
    Nanoseconds begin;
    Nanoseconds end;
    Nanoseconds blocked_before;
  };
  std::vector<Block> blocks = {{kNoTime, kNoTime, 0}};
  for (const auto& [begin, end] : blocked_stretches(table, rank)) {
    Block& last = blocks.back();
    if (begin <= last.end) {
      last.end = std::max(last.end, end);
    } else {
      blocks.push_back({begin, end, last.blocked_before + (last.end - last.begin)});
    }
  }

  std::vector<Nanoseconds> own;
  own.reserve(rank.operations.size());
  auto block = blocks.begin();
  for (const Operation& operation : rank.operations) {
    if (operation.begin < block->begin) {
      block = std::ranges::upper_bound(blocks, operation.begin, {}, &Block::begin) - 1;
    }
    while (block + 1 != blocks.end() && block[1].begin <= operation.begin) ++block;
    own.push_back(operation.begin - block->blocked_before -
                  (std::min(operation.begin, block->end) - block->begin));
  }
  return own;
}

class PaceMeter {
 public:
  PaceMeter(const EventTable& table, const Series& series, const OwnTimes& own_times)
      : table_(table), own_times_(own_times), pace_{.series = &series} {}

  void measure_noise(Exchange exchange) {
    const Operation& first = *exchange.front().operation;
    if (!is_usable(exchange) || !synchronises(table_, first) || first.timing == Timing::kRequest) return;
    const auto [earliest, latest] =
        std::ranges::minmax(exchange, {}, [](const Part& part) { return part.operation->end; });
    noise_sum_ += static_cast<double>(latest.operation->end - earliest.operation->end);
    ++noise_count_;
  }

  void measure_round(Exchange exchange) {
    if (!is_usable(exchange)) return;
    if (pace_.members.empty()) {
      for (const Part& part : exchange) {
        pace_.members.push_back({.rank = part.rank});
        first_begins_.push_back(part.operation->begin);
      }
      marks_.resize(exchange.size());
      last_begins_.resize(exchange.size());
    } else if (!std::ranges::equal(exchange, pace_.members, {}, &Part::rank, &MemberPace::rank)) {
      return;
    }
    own_.resize(exchange.size());
    for (std::size_t at = 0; at < exchange.size(); ++at) {
      const Nanoseconds mark = own_times_[static_cast<std::size_t>(exchange[at].rank)][exchange[at].index];
      own_[at] = std::clamp<Nanoseconds>(mark - std::exchange(marks_[at], mark), 0, kLongestRound);
      last_begins_[at] = exchange[at].operation->begin;
    }
    if (!pace_.series->point_to_point) note_last_arrival(exchange);
    if (std::exchange(has_marks_, true)) judge_round(exchange.front().operation->timing);
  }

  SeriesPace finish() {
    for (std::size_t at = 0; at < pace_.members.size(); ++at) {
      pace_.most_blocked =
          std::max(pace_.most_blocked, last_begins_[at] - first_begins_[at] - pace_.members[at].own);
    }
    if (noise_count_ > 0) pace_.noise = static_cast<Nanoseconds>(std::min(noise_sum_, 1e18));
    return std::move(pace_);
  }

 private:
  /// Keeps the sums of a damaged trace's times in range.
  static constexpr Nanoseconds kLongestRound = 3600 * kSecond;

  bool is_usable(Exchange exchange) const {
    // What comes before set-up and after the last step is no part of the job's pace.
    const OperationKind kind = table_.kind_of(*exchange.front().operation);
    return exchange.size() == pace_.series->width && kind != OperationKind::kSetup && is_timed(exchange) &&
           std::ranges::none_of(exchange, [&](const Part& part) {
             return own_times_[static_cast<std::size_t>(part.rank)].empty();
           });
  }

  void note_last_arrival(Exchange exchange) {
    std::size_t last = 0;
    Nanoseconds runner_up = 0;
    for (std::size_t at = 1; at < exchange.size(); ++at) {
      runner_up = std::max(runner_up, std::min(last_begins_[at], last_begins_[last]));
      if (last_begins_[at] > last_begins_[last]) last = at;
    }
    ++pace_.members[last].times_last;
    pace_.members[last].last_by += std::min(last_begins_[last] - runner_up, kLongestRound);
  }

  void judge_round(Timing timing) {
    sorted_ = own_;
    const auto middle = sorted_.begin() + (std::ssize(sorted_) - 1) / 2;
    std::ranges::nth_element(sorted_, middle);
    // The median of a rank's peers is one of two neighbours, by whether the rank itself is above it.
    const Nanoseconds lower = *middle;
    const Nanoseconds upper = *std::min_element(middle + 1, sorted_.end());
    const auto quartile = sorted_.begin() + (middle - sorted_.begin()) / 2;
    std::nth_element(sorted_.begin(), quartile, middle);

    const Margins& margins = own_.size() == 2 ? kMarginsInPair : kMarginsInGroup;
    double margin = margins.over_peers * static_cast<double>(lower);
    if (noise_count_ > 0) {
      const double noise = noise_sum_ / noise_count_ + static_cast<double>(lower - *quartile);
      margin = std::min(margin, margins.over_noise * noise);
    }
    margin = std::max(
        {margin, kLeastSlowdown * static_cast<double>(lower),
         static_cast<double>(timing == Timing::kDevice ? kLeastExcessOnDevice : kLeastExcessOnHost)});

    for (std::size_t at = 0; at < own_.size(); ++at) {
      MemberPace& member = pace_.members[at];
      member.own += own_[at];
      member.typical += own_[at] > lower ? lower : upper;
      if (static_cast<double>(own_[at] - lower) >= margin)
        member.late.push_back({pace_.rounds, own_[at] - lower});
    }
    ++pace_.rounds;
  }

  const EventTable& table_;
  const OwnTimes& own_times_;
  SeriesPace pace_;
  double noise_sum_ = 0;
  double noise_count_ = 0;
  bool has_marks_ = false;
  /// These are by member.
  std::vector<Nanoseconds> marks_;
  std::vector<Nanoseconds> first_begins_;
  std::vector<Nanoseconds> last_begins_;
  std::vector<Nanoseconds> own_;
  std::vector<Nanoseconds> sorted_;
};

}  // namespace

bool shows_waiting(const Rank& rank) {
  const auto count = [&](Timing timing) {
    return std::ranges::count_if(rank.operations, [&](const Operation& operation) {
      return operation.timing == timing && operation.state != State::kUnfinished && !operation.captured;
    });
  };
  // A trace with both has each operation twice.
  const auto unseen = count(Timing::kEnqueue) - 2 * count(Timing::kDevice);
  return 10 * unseen <= std::ssize(rank.operations);
}

std::vector<Stretch> blocked_stretches(const EventTable& table, const Rank& rank) {
  std::vector<Stretch> stretches;
  stretches.reserve(rank.operations.size() + rank.waits.size());
  std::vector<bool> was_awaited(rank.operations.size());
  for (const Wait& wait : rank.waits) {
    if (wait.end > wait.begin) stretches.emplace_back(wait.begin, wait.end);
    if (wait.operation < was_awaited.size()) was_awaited[wait.operation] = true;
  }
  for (std::size_t index = 0; index < rank.operations.size(); ++index) {
    const Operation& operation = rank.operations[index];
    if (operation.timing == Timing::kEnqueue) continue;
    // A collective that ended with no wait was polled for.
    const bool blocks = operation.timing != Timing::kRequest ||
                        (!was_awaited[index] && !is_point_to_point(table.kind_of(operation)));
    if (blocks && operation.end > operation.begin) stretches.emplace_back(operation.begin, operation.end);
  }
  if (!std::ranges::is_sorted(stretches)) std::ranges::sort(stretches);
  return stretches;
}

OwnTimes measure_own_times(const EventTable& table) {
  OwnTimes times(static_cast<std::size_t>(table.world_size));
  for (const auto& [number, rank] : table.ranks)
    times[static_cast<std::size_t>(number)] = own_times_of(table, rank);
  return times;
}

SeriesPace measure_pace(const EventTable& table, const Matching& matching, const Series& series,
                        const OwnTimes& own_times) {
  PaceMeter meter(table, series, own_times);
  if (series.width < 2) return meter.finish();
  if (!series.point_to_point)
    matching.for_each(series, [&](Exchange exchange) { meter.measure_noise(exchange); });
  matching.for_each(series, [&](Exchange exchange) { meter.measure_round(exchange); });
  return meter.finish();
}

}  // namespace paceline::trace
