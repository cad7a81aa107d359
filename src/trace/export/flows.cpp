#include "trace/export/flows.h"

#include <algorithm>
#include <tuple>

#include "trace/analysis/matching.h"

namespace paceline::trace::exporting {
namespace {

/// When the span that stands for each operation begins, or kNoTime where none does.
std::vector<Nanoseconds> span_begins(const Rank& rank) {
  std::vector<Nanoseconds> begins(rank.operations.size(), kNoTime);
  for (const Track& track : rank.tracks) {
    for (const Span& span : track.spans) {
      if (span.operation < begins.size()) begins[span.operation] = span.begin;
    }
  }
  return begins;
}

}  // namespace

Flows find_flows(const EventTable& table) {
  Flows flows;
  std::map<int, std::vector<Nanoseconds>> begins;
  for (const auto& [number, rank] : table.ranks) {
    flows.steps[number].resize(rank.operations.size());
    begins[number] = span_begins(rank);
  }
  std::vector<std::tuple<Nanoseconds, int, std::uint32_t>> stops;
  const auto join = [&](Exchange exchange) {
    // Messages with different tags may overtake each other.
    const auto [one, other] = std::pair(exchange.front().operation->tag, exchange.back().operation->tag);
    if (one != other && one != kNoTag && other != kNoTag) return;
    stops.clear();
    for (const Part& part : exchange) {
      const Nanoseconds begin = begins[part.rank][part.index];
      if (begin != kNoTime) stops.emplace_back(begin, part.rank, part.index);
    }
    if (stops.size() < 2) return;
    std::ranges::sort(stops);
    ++flows.count;
    for (std::size_t place = 0; place < stops.size(); ++place) {
      using enum FlowStep::Place;
      const auto [begin, rank, index] = stops[place];
      flows.steps[rank][index] = {flows.count, place == 0                  ? kFirst
                                               : place + 1 == stops.size() ? kLast
                                                                           : kBetween};
    }
  };
  const Matching matching(table);
  for (const Series& series : matching.series()) matching.for_each(series, join);
  return flows;
}

}  // namespace paceline::trace::exporting
