#include "trace/diagnosis/hang.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "trace/diagnosis/deadlock.h"
#include "trace/diagnosis/wording.h"

namespace paceline::trace {
namespace {

/// A job that has ended gave someone a reason to end it. One that still runs gets the benefit of the doubt.
constexpr Nanoseconds kLeastStallOfEndedJob = kSecond;
constexpr Nanoseconds kLeastStallOfLiveJob = 5 * kSecond;
/// Ranks start and load their data at very different speeds.
constexpr Nanoseconds kLeastStallInSetup = 60 * kSecond;
/// However long the job has paused before.
constexpr Nanoseconds kSureStall = 300 * kSecond;
/// A shorter wait is not worth a word, and a dump this fresh may not have caught up with its own work.
constexpr Nanoseconds kMoment = 250 * kMillisecond;
constexpr std::size_t kMostCulpritsDescribed = 4;

using Hold = WaitGraph::Hold;

/// The longest that the rank has gone without beginning or finishing an operation, once it was set up.
Nanoseconds longest_pause(const EventTable& table, const Rank& rank) {
  Nanoseconds longest = 0;
  Nanoseconds previous = kNoTime;
  for (const Operation& operation : rank.operations) {
    if (operation.state == State::kUnfinished || operation.state == State::kFailed) continue;
    if (table.kind_of(operation) == OperationKind::kSetup) {
      previous = kNoTime;
      continue;
    }
    if (previous != kNoTime) longest = std::max(longest, operation.begin - previous);
    if (operation.end == kNoTime || operation.timing == Timing::kRequest) {
      previous = operation.begin;
    } else {
      longest = std::max(longest, operation.end - operation.begin);
      previous = operation.end;
    }
  }
  return longest;
}

Nanoseconds last_heartbeat(const EventTable& table) {
  Nanoseconds last = kNoTime;
  for (const auto& [number, rank] : table.ranks) {
    if (rank.ending.heartbeat > 0) last = std::max(last, rank.ending.last_alive);
  }
  return last;
}

class HangFinder {
 public:
  HangFinder(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
             Nanoseconds until)
      : table_(table), graph_(graph), options_(options), until_(until) {}

  HangSearch search() const {
    std::vector<int> stalled;
    std::vector<int> waiting;
    std::optional<Nanoseconds> undecided_for;
    Nanoseconds least_patience = kLatestTime;
    for (const int rank : graph_.stuck_ranks()) {
      const Nanoseconds patience = patience_of(rank);
      const Nanoseconds stall = quiet_time(rank);
      if (is_dump() ? !are_dumps_premature_ : stall >= patience) {
        stalled.push_back(rank);
        least_patience = std::min(least_patience, patience);
      } else if (stall >= kMoment) {
        waiting.push_back(rank);
        if (is_running(rank)) undecided_for = std::min(undecided_for.value_or(kLatestTime), patience - stall);
      }
    }

    std::vector<DeadEnd> ends = graph_.dead_ends_from(stalled);
    const bool leads_somewhere = !ends.empty();
    // Waiting for a rank that is still at work is no hang.
    std::erase_if(ends, [&](const DeadEnd& end) {
      return !is_dump() &&
             std::ranges::any_of(end.ranks, [&](int rank) { return is_at_work(rank, least_patience); });
    });
    if (!ends.empty()) return {.hang = blame(ends, stalled)};
    if (auto finding = leads_somewhere ? std::nullopt : blame_nobody(stalled))
      return {.hang = std::move(finding)};
    waiting.insert(waiting.end(), stalled.begin(), stalled.end());
    return {.note = note_on(waiting), .undecided_for = undecided_for};
  }

 private:
  /// Dumps alone do not tell how long a wait lasted. Beside the tracer's heartbeats they do.
  bool is_dump() const { return table_.source == Source::kFlightRecorder && last_heartbeat_ == kNoTime; }
  bool is_running(int rank) const { return table_.ranks.at(rank).ending.fate == Fate::kRunning; }

  /// Dumps are written because of a hang, unless they were taken with nothing amiss but work under way.
  bool dumps_are_premature() const {
    if (!is_dump() || std::ranges::any_of(graph_.holds(), &Hold::lacks_a_call)) return false;
    return std::ranges::all_of(graph_.stuck_ranks(), [&](int rank) {
      return table_.ranks.at(rank).ending.last_alive != kNoTime && quiet_time(rank) < kMoment;
    });
  }

  Nanoseconds quiet_time(int rank) const {
    const Ending& ending = table_.ranks.at(rank).ending;
    const Nanoseconds last_active = graph_.standing(rank).last_active;
    return std::max(std::min(std::max(ending.time, ending.last_alive), until_), last_active) - last_active;
  }

  Nanoseconds patience_of(int rank) const {
    if (options_.hang_after) return *options_.hang_after;
    if (options_.stopped == StopReason::kHang) return 0;
    const Rank& record = table_.ranks.at(rank);
    const auto is_setup = [&](const Operation& each) {
      return table_.kind_of(each) == OperationKind::kSetup;
    };
    Nanoseconds least = is_running(rank) ? kLeastStallOfLiveJob : kLeastStallOfEndedJob;
    if (is_running(rank) && std::ranges::all_of(record.operations, is_setup)) least = kLeastStallInSetup;
    return std::max(least, 2 * std::min(longest_pause(table_, record), kSureStall / 2));
  }

  bool is_at_work(int rank, Nanoseconds patience) const {
    const Standing& standing = graph_.standing(rank);
    const auto record = table_.ranks.find(rank);
    if (record == table_.ranks.end() || standing.is_silent) return false;
    // Its record stopped while it went on, so there is no telling.
    if (!standing.is_known) {
      // The tracer keeps no dump of a rank that is on the move.
      const bool was_moving = table_.source == Source::kFlightRecorder &&
                              record->second.ending.last_alive + kLeastStallOfEndedJob >= last_heartbeat_;
      return options_.stopped != StopReason::kHang && (was_moving || !record->second.operations.empty());
    }
    return !record->second.ending.is_clean_exit() && quiet_time(rank) < patience / 2;
  }

  Nanoseconds longest_wait(const std::vector<int>& ranks) const {
    Nanoseconds longest = 0;
    for (const int rank : ranks) longest = std::max(longest, quiet_time(rank));
    return longest;
  }

  std::string for_how_long(const std::vector<int>& ranks) const {
    return is_dump() ? "" : " for " + time_text(longest_wait(ranks));
  }

  /// The hold with the most waiters, among those that await `rank`.
  const Hold& chief_hold_awaiting(int rank) const {
    const Hold* chief = nullptr;
    for (const Hold& hold : graph_.holds()) {
      if (std::ranges::find(hold.awaited, rank) == hold.awaited.end()) continue;
      if (chief == nullptr || hold.waiters.size() > chief->waiters.size()) chief = &hold;
    }
    return *chief;
  }

  std::string state_of(int rank) const {
    const Standing& standing = graph_.standing(rank);
    const auto found = table_.ranks.find(rank);
    if (found == table_.ranks.end()) return "left no file";
    if (!standing.is_known) return "left no whole record";
    const Rank& record = found->second;
    if (!standing.stuck_in.empty()) {
      const std::string operation = operation_text(table_, *standing.stuck_in.front());
      if (standing.is_silent) return "stopped showing signs of life in " + operation;
      const bool passed = graph_.holds()[graph_.holds_of(rank).front()].passed_by_some;
      return fmt::format("is stuck in {}, which {}", operation,
                         passed ? "other members have finished" : "every member has entered");
    }
    std::string text = "is in no operation";
    if (record.ending.is_clean_exit()) {
      text = "has exited";
    } else if (standing.is_silent) {
      text = "stopped showing signs of life outside any operation";
    }
    if (record.operations.empty()) return text;
    return fmt::format("{}; its last was {}", text, operation_text(table_, record.operations.back()));
  }

  /// Culprits that were awaited in one operation share a sentence on it.
  std::string evidence_against(const std::vector<int>& culprits) const {
    std::vector<std::string> sentences;
    std::set<const Hold*> holds;
    for (const int rank : culprits) {
      sentences.push_back(sentence(rank_text(table_, rank) + " " + state_of(rank)));
      holds.insert(&chief_hold_awaiting(rank));
    }
    for (const Hold* hold : holds) {
      std::vector<int> waiters = hold->waiters;
      std::erase_if(waiters, [&](int rank) { return std::ranges::count(culprits, rank) > 0; });
      sentences.push_back(
          sentence(fmt::format("{} waited{} in {}", ranks_text(waiters), for_how_long(waiters),
                               operation_text(table_, *hold->operation))));
    }
    return join(sentences, " ");
  }

  Finding blame(const std::vector<DeadEnd>& ends, const std::vector<int>& stalled) const {
    // A rank with no record may be waiting like the rest, so it is named only when no other rank explains the
    // hang.
    const auto is_known = [&](const DeadEnd& end) { return graph_.standing(end.ranks.front()).is_known; };
    const bool some_are_known = std::ranges::any_of(ends, is_known);
    std::vector<int> culprits;
    std::vector<int> unknown;
    std::vector<int> in_cycles;
    std::vector<std::string> evidence;
    std::vector<int> described;
    std::size_t blamed = 0;
    for (const DeadEnd& end : ends) {
      if (some_are_known && !is_known(end)) {
        unknown.push_back(end.ranks.front());
        continue;
      }
      const bool is_described = blamed++ < kMostCulpritsDescribed;
      const Blame each = end.is_cycle ? explain_deadlock(table_, graph_, end.ranks) : Blame{end.ranks};
      culprits.insert(culprits.end(), each.ranks.begin(), each.ranks.end());
      if (end.is_cycle) in_cycles.insert(in_cycles.end(), end.ranks.begin(), end.ranks.end());
      if (is_described && end.is_cycle) evidence.push_back(each.evidence);
      if (is_described && !end.is_cycle) described.push_back(end.ranks.front());
    }
    if (!described.empty()) evidence.insert(evidence.begin(), evidence_against(described));
    if (blamed > kMostCulpritsDescribed) {
      evidence.push_back(fmt::format("There are {} more such cases.", blamed - kMostCulpritsDescribed));
    }
    const std::vector<int> waiting = graph_.held_up_by(culprits);
    if (!waiting.empty()) {
      evidence.push_back(fmt::format("This holds up {} of the {} ranks.", waiting.size(), table_.world_size));
    }
    if (!unknown.empty()) {
      evidence.push_back(fmt::format("Also awaited, but with no record to tell culprit from victim: {}.",
                                     ranks_text(unknown)));
    }
    Finding finding = make_finding(table_, FindingKind::kHang, culprits, join(evidence, " "));
    add_details(finding, waiting, in_cycles, unknown, stalled);
    return finding;
  }

  /// Every member is inside one collective, and nobody else is waiting.
  std::optional<Finding> blame_nobody(const std::vector<int>& stalled) const {
    for (const Hold& hold : graph_.holds()) {
      if (hold.passed_by_some || !hold.awaited.empty() || !std::ranges::includes(stalled, hold.waiters))
        continue;
      const std::vector<int>& members = table_.communicators[hold.operation->communicator].members;
      const bool all_there = members.size() == hold.waiters.size();
      Finding finding = make_finding(
          table_, FindingKind::kHang, {},
          sentence(fmt::format("{} waited{} in {}", ranks_text(hold.waiters), for_how_long(hold.waiters),
                               operation_text(table_, *hold.operation))) +
              (all_there
                   ? " Every known member had entered it, so the evidence singles out no rank. Suspect the "
                     "network or a device."
                   : " The record does not say which ranks were missing, so it singles out none."));
      add_details(finding, stalled, {}, {}, stalled);
      return finding;
    }
    return std::nullopt;
  }

  void add_details(Finding& finding, const std::vector<int>& waiting, const std::vector<int>& in_cycles,
                   const std::vector<int>& unknown, const std::vector<int>& stalled) const {
    finding.details.set("waiting", waiting);
    finding.details.set("deadlock", !in_cycles.empty());
    finding.details.set("cycle", in_cycles);
    finding.details.set("unrecorded", unknown);
    finding.details.set("seconds", is_dump() ? Value() : Value(to_seconds(longest_wait(stalled))));
  }

  std::string note_on(const std::vector<int>& waiting) const {
    if (waiting.empty()) return "";
    std::vector<int> awaited;
    for (const DeadEnd& end : graph_.dead_ends_from(waiting)) {
      awaited.insert(awaited.end(), end.ranks.begin(), end.ranks.end());
    }
    const std::string whom =
        awaited.empty() ? "in " + operation_text(table_, *graph_.standing(waiting.front()).stuck_in.front())
                        : "on " + ranks_text(awaited);
    return fmt::format("When the record ended, {} had been waiting{} {}. That is not enough to call a hang.",
                       ranks_text(waiting), for_how_long(waiting), whom);
  }

  const EventTable& table_;
  const WaitGraph& graph_;
  const DiagnoseOptions& options_;
  Nanoseconds until_;
  Nanoseconds last_heartbeat_ = last_heartbeat(table_);
  bool are_dumps_premature_ = dumps_are_premature();
};

}  // namespace

HangSearch find_hang(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                     Nanoseconds until) {
  if (graph.holds().empty()) return {};
  return HangFinder(table, graph, options, until).search();
}

}  // namespace paceline::trace
