#include "trace/readers/flight_recorder/backlog.h"

#include <algorithm>

#include "recorder/variables.h"

namespace paceline::trace {
namespace {

/// From the numbers of the work that each group last queued, started and finished. Nothing when all is
/// finished.
std::optional<Backlog::Stage> stage_in(const Item& groups) {
  bool is_unfinished = false;
  bool shows_starts = false;
  bool has_started = false;
  bool is_muddled = false;
  for (std::size_t at = 0; at < groups.size(); ++at) {
    const auto last = [&](std::string_view key) { return groups.at(at)[key].integer().value_or(-1); };
    const std::int64_t queued = last("last_enqueued_collective");
    const std::int64_t started = last("last_started_collective");
    const std::int64_t finished = last("last_completed_collective");
    shows_starts = shows_starts || started >= 0;
    if (queued == finished) continue;
    is_unfinished = true;
    // A group numbers its messages and its collectives apart, and reports whichever came last.
    const bool is_in_order = queued > finished && queued >= started;
    is_muddled = is_muddled || !is_in_order;
    has_started = has_started || (is_in_order && started > finished);
  }
  if (!is_unfinished) return std::nullopt;
  if (has_started) return Backlog::Stage::kStarted;
  return shows_starts && !is_muddled ? Backlog::Stage::kNoneStarted : Backlog::Stage::kUnknown;
}

}  // namespace

std::optional<Backlog> backlog_in(const Item& dump, Nanoseconds written) {
  if (const std::string_view seen = dump[recorder::kStageKey].text(); !seen.empty()) {
    if (seen == recorder::kStartedStage) return Backlog{Backlog::Stage::kStarted};
    return Backlog{seen == recorder::kNoneStartedStage ? Backlog::Stage::kNoneStarted
                                                       : Backlog::Stage::kUnknown};
  }
  const std::optional<Backlog::Stage> stage = stage_in(dump["pg_status"]);
  if (!stage) return std::nullopt;
  const Item entries = dump["entries"];
  if (entries.size() == 0) return Backlog{*stage};
  // Work on several streams can finish out of order, which leaves the numbers apart with nothing left to do.
  bool is_unfinished = false;
  Nanoseconds last_move = 0;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    const Item entry = entries.at(at);
    if (entry["profiling_name"].text().find("ccl:") == std::string_view::npos) return std::nullopt;
    is_unfinished = is_unfinished || entry["state"].text() != "completed";
    last_move = std::max(last_move, entry["time_created_ns"].integer().value_or(0));
    if (entry["retired"].integer().value_or(0) != 0)
      last_move = std::max(last_move, entry["time_discovered_completed_ns"].integer().value_or(0));
  }
  if (!is_unfinished) return std::nullopt;
  return Backlog{*stage, std::max(written, last_move) - last_move};
}

}  // namespace paceline::trace
