#include "trace/analysis/align.h"

#include <algorithm>
#include <cmath>
#include <queue>

#include "trace/analysis/clock_fit.h"

namespace paceline::trace {
namespace {

/// Bounds the memory for comparisons, of which a few hundred for each pair of clocks are plenty.
constexpr std::size_t kComparisonsKept = std::size_t{1} << 18;
/// Ranks of unknown hosts may well share a clock, and a collective does not end on all at the same instant.
constexpr Nanoseconds kLeastOffsetBetweenUnknownHosts = 20 * kMicrosecond;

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
};

/// An even sample of the comparisons between two clocks.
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

/// One collective as one clock saw it. A busy host only ever makes a rank end later, so the earliest counts.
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
  for (const Part& part : exchange) {
    const std::size_t clock = clocks.of_rank[static_cast<std::size_t>(part.rank)];
    each.push_back({clock, part.operation->begin, part.operation->end});
  }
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
      const auto clock_of = [&](const Part& part) {
        return clocks.of_rank[static_cast<std::size_t>(part.rank)];
      };
      const auto elsewhere = [&](const Part& part) { return clock_of(part) != clock_of(exchange.front()); };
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

struct Edge {
  std::size_t to;
  ClockFit fit;
};

/// How each clock differs from the first of those that it is linked with, along the most exact links.
std::vector<ClockLine> chain_clocks(const std::vector<std::vector<Edge>>& edges, Alignment& alignment) {
  struct Step {
    double error;
    std::size_t clock;
    ClockLine line;
    Nanoseconds scatter;
    bool operator<(const Step& other) const { return error > other.error; }
  };
  std::vector<ClockLine> lines(edges.size());
  std::vector<bool> reached(edges.size());
  std::vector<Nanoseconds> scatters;
  int most_linked = 0;
  for (std::size_t root = 0; root < edges.size(); ++root) {
    int linked = 0;
    std::priority_queue<Step> steps;
    for (steps.push({.clock = root}); !steps.empty();) {
      const Step step = steps.top();
      steps.pop();
      if (reached[step.clock]) continue;
      reached[step.clock] = true;
      lines[step.clock] = step.line;
      if (linked++ > 0) scatters.push_back(step.scatter);
      for (const auto& [to, fit] : edges[step.clock]) {
        if (!reached[to]) steps.push({step.error + fit.error, to, step.line.then(fit.line), fit.scatter});
      }
    }
    most_linked = std::max(most_linked, linked);
  }
  alignment.unlinked = alignment.clocks - most_linked;
  if (!scatters.empty()) alignment.remaining_error = std::ranges::max(scatters);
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

  std::vector<std::vector<Edge>> edges(clocks.size());
  for (auto& [pair, link] : compare_clocks(table, matching, clocks)) {
    const bool apart = clocks.host_is_known[pair.first] && clocks.host_is_known[pair.second];
    ClockFit fit = fit_clock(std::move(link.comparisons), apart ? 0 : kLeastOffsetBetweenUnknownHosts);
    edges[pair.first].push_back({pair.second, fit});
    fit.line = fit.line.reversed();
    edges[pair.second].push_back({pair.first, fit});
  }

  const std::vector<ClockLine> lines = chain_clocks(edges, alignment);
  for (const ClockLine& line : lines) {
    if (line.is_zero()) continue;
    ++alignment.corrected;
    alignment.largest_offset = std::max(alignment.largest_offset, std::abs(line.offset));
    alignment.largest_drift_ppm = std::max(alignment.largest_drift_ppm, std::abs(line.drift) * 1e6);
  }
  for (auto& [number, rank] : table.ranks) {
    const ClockLine& line = lines[clocks.of_rank[static_cast<std::size_t>(number)]];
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
