#include "trace/analysis/align.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <span>
#include <vector>

#include "base/lists.h"
#include "stats/summary.h"
#include "trace/nanoseconds.h"

namespace paceline::trace {
namespace {

/// Offsets are kept within this, so that no sum of a time and two offsets can overflow.
constexpr Nanoseconds kLargestOffset = kLatestTime / 2 - kLatestTime / 64;

Nanoseconds bounded(Nanoseconds offset) { return std::clamp(offset, -kLargestOffset, kLargestOffset); }

Nanoseconds scaled(Nanoseconds time, double factor) {
  return static_cast<Nanoseconds>(static_cast<double>(time) * factor);
}

/// ClockLine says how far a clock is ahead of a base clock: by `offset` when the base shows `origin`, and
/// more by `drift` for each nanosecond after.
struct ClockLine {
  Nanoseconds origin = 0;
  Nanoseconds offset = 0;
  double drift = 0;

  bool is_zero() const { return offset == 0 && drift == 0; }
  Nanoseconds ahead_at(Nanoseconds base_time) const { return offset + scaled(base_time - origin, drift); }

  /// The base's time when the clock showed `time`. kNoTime stays.
  Nanoseconds corrected(Nanoseconds time) const {
    if (time == kNoTime) return kNoTime;
    const Nanoseconds roughly = std::clamp<Nanoseconds>(time - offset, 0, kLatestTime);
    return std::clamp<Nanoseconds>(roughly - scaled(roughly - origin, drift / (1 + drift)), 0, kLatestTime);
  }

  ClockLine reversed() const {
    return {std::clamp<Nanoseconds>(origin + offset, 0, kLatestTime), -offset, -drift / (1 + drift)};
  }

  /// The line of a third clock, which `next` compares with this one.
  ClockLine then(const ClockLine& next) const {
    if (next.is_zero()) return *this;
    const Nanoseconds base_time = corrected(next.origin);
    const double combined = std::clamp(drift + next.drift + drift * next.drift, -0.01, 0.01);
    return {base_time, bounded(ahead_at(base_time) + next.offset), combined};
  }
};

/// ClockComparison is what one synchronising collective says about two clocks.
struct ClockComparison {
  /// The collective's end on the base clock.
  Nanoseconds time = 0;
  /// The collective's end on the other clock, minus `time`.
  Nanoseconds ahead = 0;
  /// Sure bounds on the offset, since no rank can end before every rank has begun.
  Nanoseconds least = 0;
  Nanoseconds most = 0;
};

/// ClockFit is the line that fits two clocks' comparisons, and how well it fits.
struct ClockFit {
  ClockLine line;
  /// The median distance of the comparisons from the line.
  Nanoseconds scatter = 0;
  /// Roughly the line's own error, in nanoseconds.
  double error = 0;
  /// With no offset, some rank would have ended a collective before another began it.
  bool proven = false;
};

/// NTP gives up on a clock beyond 500 ppm, so a steeper line is an artefact.
constexpr double kSteepestDrift = 1e-3;
constexpr std::size_t kLeastComparisonsForDrift = 8;
constexpr std::size_t kLeastComparisonsForOffset = 3;

/// The half-sample mode: the middle of the densest half of the densest half, and so on.
Nanoseconds mode(std::vector<Nanoseconds> values) {
  std::ranges::sort(values);
  std::span<const Nanoseconds> rest = values;
  while (rest.size() > std::max<std::size_t>(3, values.size() / 8)) {
    const std::size_t half = rest.size() / 2 + 1;
    std::size_t best = 0;
    for (std::size_t first = 1; first + half <= rest.size(); ++first) {
      if (rest[first + half - 1] - rest[first] < rest[best + half - 1] - rest[best]) best = first;
    }
    rest = rest.subspan(best, half);
  }
  return rest[rest.size() / 2];
}

/// The median slope between comparisons that lie half the run apart.
double slope_of(const std::vector<ClockComparison>& comparisons) {
  if (comparisons.size() < kLeastComparisonsForDrift) return 0;
  const std::size_t half = comparisons.size() / 2;
  std::vector<double> slopes;
  for (std::size_t at = 0; at < half; ++at) {
    const ClockComparison& early = comparisons[at];
    const ClockComparison& late = comparisons[at + half];
    if (late.time == early.time) continue;
    slopes.push_back(static_cast<double>(late.ahead - early.ahead) /
                     static_cast<double>(late.time - early.time));
  }
  const double slope = slopes.empty() ? 0 : stats::median(std::move(slopes), stats::Middle::kUpper);
  return std::abs(slope) <= kSteepestDrift ? slope : 0;
}

Nanoseconds scatter_about(const ClockLine& line, const std::vector<ClockComparison>& comparisons) {
  const auto distance = [&](const ClockComparison& each) {
    return std::abs(each.ahead - line.ahead_at(each.time));
  };
  return stats::median(mapped(comparisons, distance), stats::Middle::kUpper);
}

/// Finds the offset that fits two clocks' comparisons best, for a given drift.
ClockFit fit_offset(const std::vector<ClockComparison>& comparisons, double drift) {
  ClockLine line{.origin = comparisons[comparisons.size() / 2].time, .drift = drift};
  std::vector<Nanoseconds> offsets;
  Nanoseconds least = -kLargestOffset;
  Nanoseconds most = kLargestOffset;
  for (const ClockComparison& each : comparisons) {
    const Nanoseconds drifted = line.ahead_at(each.time);
    offsets.push_back(each.ahead - drifted);
    least = std::max(least, each.least - drifted);
    most = std::min(most, each.most - drifted);
  }
  line.offset = bounded(mode(std::move(offsets)));
  // Bounds that contradict each other come from misnumbered collectives or a clock that was stepped.
  const bool consistent = least <= most;
  if (consistent) line.offset = std::clamp(line.offset, least, most);
  return {.line = line,
          .scatter = scatter_about(line, comparisons),
          .proven = consistent && (least > 0 || most < 0)};
}

/// Takes at least one comparison, and is robust against the many that a busy host delays. An offset below
/// `least_offset` is left alone unless the bounds prove it. The line is zero unless the clocks differ.
ClockFit fit_clock(std::vector<ClockComparison> comparisons, Nanoseconds least_offset) {
  std::ranges::sort(comparisons, {}, &ClockComparison::time);
  for (ClockComparison& each : comparisons) each.ahead = bounded(each.ahead);
  const Nanoseconds duration = comparisons.back().time - comparisons.front().time;

  ClockFit best = fit_offset(comparisons, 0);
  if (const double drift = slope_of(comparisons); drift != 0) {
    const ClockFit drifting = fit_offset(comparisons, drift);
    if (scaled(duration, std::abs(drift)) / 4 > drifting.scatter && drifting.scatter < best.scatter / 2) {
      best = drifting;
    }
  }

  const Nanoseconds largest = std::abs(best.line.offset) + scaled(duration, std::abs(best.line.drift)) / 2;
  const bool clear = comparisons.size() >= kLeastComparisonsForOffset && largest > least_offset &&
                     largest / 3 > best.scatter;
  const auto count = static_cast<double>(comparisons.size());
  // A few comparisons can agree by chance.
  const double error = static_cast<double>(best.scatter) / std::sqrt(count) + 1e5 / (count * count);
  if (clear || best.proven) return {best.line, best.scatter, error};
  return {{}, scatter_about({}, comparisons), error + static_cast<double>(largest)};
}

/// Bounds the memory for comparisons, of which a few hundred for each pair of clocks are plenty.
constexpr std::size_t kComparisonsKept = std::size_t{1} << 18;
/// Ranks of unknown hosts may well share a clock, and a collective does not end on all at the same instant.
constexpr Nanoseconds kLeastOffsetBetweenUnknownHosts = 20 * kMicrosecond;

/// Clocks numbers the job's clocks: one for each host, or for each rank whose host is unknown.
struct Clocks {
  std::vector<std::size_t> of_rank;
  std::map<std::string, std::size_t> of_host;
  std::vector<bool> host_is_known;

  explicit Clocks(const EventTable& table) : of_rank(static_cast<std::size_t>(table.world_size)) {
    for (const auto& [number, rank] : table.ranks) {
      std::size_t clock = size();
      if (!rank.host.empty()) clock = of_host.try_emplace(rank.host, clock).first->second;
      if (clock == size()) host_is_known.push_back(!rank.host.empty());
      of_rank[static_cast<std::size_t>(number)] = clock;
    }
  }

  std::size_t size() const { return host_is_known.size(); }
  std::size_t of(int rank) const { return of_rank[static_cast<std::size_t>(rank)]; }
};

/// Link is an even sample of the comparisons between two clocks.
struct Link {
  std::vector<ClockComparison> comparisons;
  std::size_t seen = 0;
  std::size_t stride = 1;

  void add(const ClockComparison& comparison, std::size_t limit) {
    if (seen++ % stride != 0) return;
    comparisons.push_back(comparison);
    if (comparisons.size() < limit) return;
    for (std::size_t kept = 0; kept < limit / 2; ++kept) comparisons[kept] = comparisons[2 * kept];
    comparisons.resize(limit / 2);
    stride *= 2;
  }
};
using Links = std::map<std::pair<std::size_t, std::size_t>, Link>;

/// Sighting is one collective as one clock saw it. A busy host only ever makes a rank end later, so the
/// earliest counts.
struct Sighting {
  std::size_t clock;
  Nanoseconds last_begin;
  Nanoseconds first_end;
};

bool shows_a_common_instant(const EventTable& table, Exchange exchange) {
  const OperationKind kind = table.kind_of(*exchange.front().operation);
  return is_timed(exchange) && std::ranges::all_of(exchange, [&](const Part& part) {
           return part.operation->timing != Timing::kRequest && table.kind_of(*part.operation) == kind &&
                  synchronises(table, *part.operation);
         });
}

std::vector<Sighting> sightings_of(Exchange exchange, const Clocks& clocks) {
  std::vector<Sighting> each;
  for (const Part& part : exchange)
    each.push_back({clocks.of(part.rank), part.operation->begin, part.operation->end});
  if (!std::ranges::is_sorted(each, {}, &Sighting::clock)) std::ranges::sort(each, {}, &Sighting::clock);
  std::size_t last = 0;
  for (const Sighting& next : each) {
    if (next.clock != each[last].clock) each[++last] = next;
    each[last].last_begin = std::max(each[last].last_begin, next.last_begin);
    each[last].first_end = std::min(each[last].first_end, next.first_end);
  }
  each.resize(last + 1);
  return each;
}

Links compare_clocks(const EventTable& table, const Matching& matching, const Clocks& clocks) {
  const std::size_t limit = std::clamp<std::size_t>(kComparisonsKept / clocks.size() / 2, 64, 2048) * 2;
  Links links;
  for (const Series& series : matching.series()) {
    if (series.point_to_point || series.width < 2) continue;
    // A series keeps meeting the same pairs in the same order.
    std::vector<Links::iterator> recent(series.width, links.end());
    matching.for_each(series, [&](Exchange exchange) {
      const std::size_t first = clocks.of(exchange.front().rank);
      const auto elsewhere = [&](const Part& part) { return clocks.of(part.rank) != first; };
      if (std::ranges::none_of(exchange, elsewhere) || !shows_a_common_instant(table, exchange)) return;
      const std::vector<Sighting> sightings = sightings_of(exchange, clocks);
      const Sighting& base = sightings.front();
      for (std::size_t at = 1; at < sightings.size(); ++at) {
        const Sighting& other = sightings[at];
        const std::pair pair(base.clock, other.clock);
        if (recent[at] == links.end() || recent[at]->first != pair)
          recent[at] = links.try_emplace(pair).first;
        recent[at]->second.add({.time = base.first_end,
                                .ahead = other.first_end - base.first_end,
                                .least = other.last_begin - base.first_end,
                                .most = other.first_end - base.last_begin},
                               limit);
      }
    });
  }
  return links;
}

/// For each clock, its fits to the others that it was compared with.
using ClockFits = std::vector<std::map<std::size_t, ClockFit>>;

/// How each clock differs from the first of those that it is linked with, along the most exact links.
std::vector<ClockLine> chain_clocks(const ClockFits& fits, Alignment& alignment) {
  struct Step {
    double error;
    std::size_t clock;
    ClockLine line;
    Nanoseconds scatter;
    bool operator<(const Step& other) const { return error > other.error; }
  };
  std::vector<ClockLine> lines(fits.size());
  std::vector<bool> reached(fits.size());
  int most_linked = 0;
  for (std::size_t root = 0; root < fits.size(); ++root) {
    int linked = 0;
    std::priority_queue<Step> steps;
    for (steps.push({.clock = root}); !steps.empty();) {
      const Step step = steps.top();
      steps.pop();
      if (reached[step.clock]) continue;
      reached[step.clock] = true;
      lines[step.clock] = step.line;
      if (linked++ > 0)
        alignment.remaining_error = std::max(alignment.remaining_error.value_or(0), step.scatter);
      for (const auto& [to, fit] : fits[step.clock]) {
        if (!reached[to]) steps.push({step.error + fit.error, to, step.line.then(fit.line), fit.scatter});
      }
    }
    most_linked = std::max(most_linked, linked);
  }
  alignment.unlinked = alignment.clocks - most_linked;
  return lines;
}

void correct(std::deque<Counter>& counters, const ClockLine& line) {
  for (Counter& counter : counters) {
    for (CounterSample& sample : counter.samples) sample.time = line.corrected(sample.time);
  }
}

void correct(Rank& rank, const ClockLine& line) {
  const auto correct_each = [&](auto& intervals) {
    for (auto& interval : intervals) {
      interval.begin = line.corrected(interval.begin);
      interval.end = line.corrected(interval.end);
    }
  };
  correct_each(rank.operations);
  correct_each(rank.waits);
  for (Track& track : rank.tracks) correct_each(track.spans);
  for (StackSample& sample : rank.stack_samples) sample.time = line.corrected(sample.time);
  correct(rank.counters, line);
  rank.ending.time = line.corrected(rank.ending.time);
  rank.ending.last_alive = line.corrected(rank.ending.last_alive);
}

}  // namespace

Alignment align_clocks(EventTable& table, const Matching& matching) {
  const Clocks clocks(table);
  Alignment alignment{.clocks = static_cast<int>(clocks.size())};
  if (clocks.size() < 2) return alignment;

  ClockFits fits(clocks.size());
  for (auto& [pair, link] : compare_clocks(table, matching, clocks)) {
    const bool apart = clocks.host_is_known[pair.first] && clocks.host_is_known[pair.second];
    ClockFit fit = fit_clock(std::move(link.comparisons), apart ? 0 : kLeastOffsetBetweenUnknownHosts);
    fits[pair.first][pair.second] = fit;
    fit.line = fit.line.reversed();
    fits[pair.second][pair.first] = fit;
  }

  const std::vector<ClockLine> lines = chain_clocks(fits, alignment);
  for (const ClockLine& line : lines) {
    if (line.is_zero()) continue;
    ++alignment.corrected;
    alignment.largest_offset = std::max(alignment.largest_offset, std::abs(line.offset));
    alignment.largest_drift_ppm = std::max(alignment.largest_drift_ppm, std::abs(line.drift) * 1e6);
  }
  for (auto& [number, rank] : table.ranks) {
    const ClockLine& line = lines[clocks.of(number)];
    if (!line.is_zero()) correct(rank, line);
  }
  for (auto& [host, counters] : table.host_counters) {
    if (const auto clock = clocks.of_host.find(host); clock != clocks.of_host.end()) {
      correct(counters, lines[clock->second]);
    }
  }
  return alignment;
}

Alignment align_clocks(EventTable& table) { return align_clocks(table, Matching(table)); }

}  // namespace paceline::trace
