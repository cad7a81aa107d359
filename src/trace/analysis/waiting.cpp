#include "trace/analysis/waiting.h"

#include <algorithm>

#include "trace/analysis/diagnosis/final_state.h"
#include "trace/analysis/straggler/own_time.h"

namespace paceline::trace {
namespace {

/// From a rank's first work to its last.
Stretch working_time(const EventTable& table, const Rank& rank) {
  Stretch time{kLatestTime, 0};
  for (const Operation& operation : rank.operations) {
    // Set-up would dwarf a short job's steps, so it counts only where it went wrong.
    if (operation.state == State::kCompleted && is_setup_or_finalize(table.kind_of(operation))) continue;
    time = {std::min(time.first, operation.begin), std::max({time.second, operation.begin, operation.end})};
  }
  return time;
}

/// Without the tracer's heartbeats, a dump's only word on this is its file's time, which a copy changes.
Nanoseconds last_seen(const EventTable& table, const Rank& rank) {
  if (table.source.is_snapshot && rank.ending.heartbeat == 0) return kNoTime;
  return std::max(rank.ending.time, rank.ending.last_alive);
}

/// A request is under way long before the rank comes to wait for it.
Nanoseconds stuck_since(const Rank& rank, const Operation& operation) {
  const auto open = std::ranges::find(rank.waits, kNoTime, &Wait::end);
  return operation.timing == Timing::kRequest && open != rank.waits.end() ? open->begin : operation.begin;
}

/// Cuts the job's time into `count` equal slices, and says how much of each the stretches cover within
/// `bounds`. They come in order of beginning.
std::vector<double> cover(const std::vector<Stretch>& stretches, Stretch bounds, Stretch job,
                          std::size_t count) {
  const double width = static_cast<double>(job.second - job.first) / static_cast<double>(count);
  const auto place = [&](Nanoseconds time) {
    return std::clamp(static_cast<double>(time - job.first) / width, 0.0, static_cast<double>(count));
  };
  std::vector<double> covered(count);
  Nanoseconds reached = bounds.first;
  for (const Stretch& stretch : stretches) {
    const Nanoseconds end = std::min(stretch.second, bounds.second);
    if (end <= reached) continue;
    const double from = place(std::max(stretch.first, reached));
    const double to = place(reached = end);
    for (auto slice = static_cast<std::size_t>(from); static_cast<double>(slice) < to; ++slice) {
      const auto start = static_cast<double>(slice);
      covered[slice] += std::max(0.0, std::min(to, start + 1) - std::max(from, start));
    }
  }
  return covered;
}

void fill(RankWaiting& row, const EventTable& table, const Rank& rank, Stretch job) {
  const Stretch working = working_time(table, rank);
  // Before the oldest event that a ring has kept, and after a record was cut, nothing is known.
  Stretch known{rank.dropped > 0 ? working.first : job.first,
                rank.cut_short ? working.second : std::max(working.second, last_seen(table, rank))};
  std::vector<Stretch> stuck;
  if (row.unfinished != nullptr) {
    if (last_seen(table, rank) == kNoTime) known.second = job.second;
    stuck = {{stuck_since(rank, *row.unfinished), known.second}};
  }
  const bool is_visible = shows_waiting(rank) && table.source.has_times;
  std::vector<Stretch> held = is_visible ? blocked_stretches(table, rank) : std::vector<Stretch>{};
  if (!stuck.empty()) held.insert(std::ranges::upper_bound(held, stuck.front()), stuck.front());

  const std::vector<double> seen = cover({known}, known, job, row.slices.size());
  const std::vector<double> waited = cover(held, known, job, row.slices.size());
  const std::vector<double> waited_in_vain = cover(stuck, known, job, row.slices.size());
  double all_seen = 0;
  double all_waited = 0;
  for (std::size_t at = 0; at < row.slices.size(); ++at) {
    if (seen[at] == 0) continue;
    WaitingSlice& slice = row.slices[at];
    slice.stuck = 2 * waited_in_vain[at] > seen[at];
    if (is_visible) slice.share = static_cast<float>(std::min(1.0, waited[at] / seen[at]));
    all_seen += seen[at];
    all_waited += waited[at];
  }
  if (is_visible && all_seen > 0) row.share = std::min(1.0, all_waited / all_seen);
}

}  // namespace

WaitingMap map_waiting(const EventTable& table, const std::vector<int>& ranks, std::size_t slices) {
  const std::vector<FinalState> states = final_states(table);
  const auto unfinished = [&](int rank) -> const Operation* {
    const auto at = static_cast<std::size_t>(rank);
    if (!table.source.sees_the_end || at >= states.size() || states[at].stuck_in.empty()) return nullptr;
    return states[at].stuck_in.front();
  };

  Stretch job{kLatestTime, 0};
  bool is_open_ended = table.source.is_snapshot;
  for (const auto& [number, rank] : table.ranks) {
    const Stretch working = working_time(table, rank);
    job = {std::min(job.first, working.first), std::max(job.second, working.second)};
    if (unfinished(number) == nullptr) continue;
    job.second = std::max(job.second, last_seen(table, rank));
    is_open_ended &= last_seen(table, rank) == kNoTime;
  }
  if (job.second < job.first) return {};
  // Room to draw a wait whose end is unknown.
  if (is_open_ended) job.second += std::max((job.second - job.first) / 4, kMillisecond);
  if (job.second == job.first) return {};

  WaitingMap map{.length = job.second - job.first, .is_open_ended = is_open_ended};
  for (const int number : ranks) {
    RankWaiting& row = map.ranks.emplace_back(RankWaiting{
        .rank = number, .slices = std::vector<WaitingSlice>(slices), .unfinished = unfinished(number)});
    const Rank& rank = table.record_of(number);
    if (!rank.operations.empty()) fill(row, table, rank, job);
  }
  const auto shows_something = [](const RankWaiting& row) { return row.share || row.unfinished != nullptr; };
  return std::ranges::any_of(map.ranks, shows_something) ? map : WaitingMap{};
}

}  // namespace paceline::trace
