#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/lists.h"
#include "base/text.h"
#include "trace/analysis/diagnosis/failures.h"
#include "trace/analysis/diagnosis/wait_graph.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

/// A shorter wait is not worth a word, and a dump this fresh may not have caught up with its own work.
constexpr Nanoseconds kMoment = 250 * kMillisecond;
constexpr std::size_t kMostCulpritsDescribed = 4;

using Hold = WaitGraph::Hold;

Nanoseconds last_heartbeat(const EventTable& table) {
  Nanoseconds last = kNoTime;
  for (const auto& [number, rank] : table.ranks) {
    if (rank.ending.heartbeat > 0) last = std::max(last, rank.ending.last_alive);
  }
  return last;
}

/// No rank waits for another when every GPU is stuck in work of its own.
std::string note_on_idle_gpus(const EventTable& table, const WaitGraph& graph) {
  std::vector<int> ranks;
  for (const auto& [number, rank] : table.ranks) {
    if (rank.not_begun && !graph.is_stuck(number) && !rank.ending.is_clean_exit()) ranks.push_back(number);
  }
  if (ranks.empty()) return "";
  return fmt::format("When the record ended, {} had queued work that the GPU had not begun, such as {}.",
                     ranks_text(ranks), operation_text(table, *table.ranks.at(ranks.front()).not_begun));
}

/// HangFinder decides whether the waits have lasted long enough to be a hang, and whom they lead to.
class HangFinder {
 public:
  HangFinder(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
             Nanoseconds until)
      : table_(table), graph_(graph), options_(options), patience_(table, graph, options), until_(until) {}

  HangSearch search() const {
    std::vector<int> stalled;
    std::vector<int> waiting;
    Nanoseconds least_patience = kLatestTime;
    const bool are_premature = dumps_are_premature();
    for (const int rank : graph_.stuck_ranks()) {
      const Nanoseconds patience = patience_.of_waiter(rank);
      const Nanoseconds stall = quiet_time(rank);
      if (is_dump() ? !are_premature : stall >= patience) {
        stalled.push_back(rank);
        least_patience = std::min(least_patience, patience);
      }
      if (stall >= kMoment || std::ranges::binary_search(stalled, rank)) waiting.push_back(rank);
    }

    std::vector<DeadEnd> ends = dead_ends_from(stalled);
    const bool leads_somewhere = !ends.empty();
    // Waiting for a rank that is still at work is no hang.
    std::erase_if(ends, [&](const DeadEnd& end) {
      return !is_dump() &&
             std::ranges::any_of(end.ranks, [&](int rank) { return is_at_work(rank, least_patience); });
    });
    const auto is_overdue = [&](const std::vector<int>& awaited) {
      return is_dump() || longest_wait(stalled) >= patience_.with(awaited);
    };
    // One sure culprit is enough, and the ranks that are merely elsewhere are then awaited in vain too.
    if (std::ranges::any_of(ends, [&](const DeadEnd& end) { return end.is_cycle || is_overdue(end.ranks); }))
      return {.hang = blame(ends, stalled)};
    const Hold* full = leads_somewhere ? nullptr : hold_that_lacks_nobody(stalled);
    if (full != nullptr && is_overdue(full->waiters)) return {.hang = blame_nobody(*full, stalled)};
    if (waiting.empty()) return {};

    std::vector<int> awaited;
    for (const DeadEnd& end : dead_ends_from(waiting)) extend(awaited, end.ranks);
    std::ranges::sort(awaited);
    return {.note = note_on(waiting, awaited), .undecided_for = time_to_decide(waiting, awaited)};
  }

 private:
  /// Dumps alone do not tell how long a wait lasted. Beside the tracer's heartbeats they do.
  bool is_dump() const { return table_.source.is_snapshot && last_heartbeat_ == kNoTime; }

  /// Dumps are written because of a hang, unless they were taken with nothing amiss but work under way.
  bool dumps_are_premature() const {
    if (!is_dump() || std::ranges::any_of(graph_.holds(), &Hold::lacks_a_call)) return false;
    return std::ranges::all_of(graph_.stuck_ranks(), [&](int rank) {
      return table_.ranks.at(rank).ending.last_alive != kNoTime && quiet_time(rank) < kMoment;
    });
  }

  Nanoseconds quiet_time(int rank) const {
    const Ending& ending = table_.ranks.at(rank).ending;
    const Nanoseconds last_active = graph_.final_state(rank).last_active;
    return std::max(std::min(std::max(ending.time, ending.last_alive), until_), last_active) - last_active;
  }

  std::vector<DeadEnd> dead_ends_from(const std::vector<int>& waiters) const {
    std::vector<DeadEnd> ends = graph_.dead_ends_from(waiters);
    std::erase_if(
        ends, [&](const DeadEnd& end) { return end.is_cycle && is_one_exchange(table_, graph_, end.ranks); });
    return ends;
  }

  std::optional<Nanoseconds> time_to_decide(const std::vector<int>& waiting,
                                            const std::vector<int>& awaited) const {
    const Nanoseconds least = patience_.with(awaited.empty() ? waiting : awaited);
    std::optional<Nanoseconds> soonest;
    for (const int rank : waiting) {
      const Nanoseconds left = std::max(least, patience_.of_waiter(rank)) - quiet_time(rank);
      if (left > 0 && patience_.is_running(rank)) soonest = std::min(soonest.value_or(left), left);
    }
    return soonest;
  }

  bool is_at_work(int rank, Nanoseconds patience) const {
    const FinalState& state = graph_.final_state(rank);
    if (!table_.ranks.contains(rank) || state.is_silent) return false;
    const Rank& record = table_.ranks.at(rank);
    // Its record stopped while it went on, so there is no telling.
    if (!state.is_known) {
      // The tracer keeps no dump of a rank that is on the move.
      const bool was_moving =
          table_.source.is_snapshot && record.ending.last_alive + kLeastStallOfEndedJob >= last_heartbeat_;
      return options_.stopped != StopReason::kHang && (was_moving || !record.operations.empty());
    }
    return !record.ending.is_clean_exit() && quiet_time(rank) < patience / 2;
  }

  Nanoseconds longest_wait(const std::vector<int>& ranks) const {
    Nanoseconds longest = 0;
    for (const int rank : ranks) longest = std::max(longest, quiet_time(rank));
    return longest;
  }

  std::optional<Nanoseconds> duration_of(const std::vector<int>& stalled) const {
    return is_dump() ? std::nullopt : std::optional(longest_wait(stalled));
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

  /// The rank is in no operation, since its GPU is still at earlier work.
  bool is_gpu_stuck(int rank) const {
    const FinalState& state = graph_.final_state(rank);
    const Rank& record = table_.record_of(rank);
    return state.is_known && state.stuck_in.empty() && !state.is_silent && record.not_begun &&
           !record.ending.is_clean_exit();
  }

  /// The rank may only look idle, because the source leaves out its sends and receives.
  bool may_wait_in_hidden_message(int rank) const {
    const Rank& record = table_.record_of(rank);
    return record.hides_messages && !graph_.is_stuck(rank) && !graph_.final_state(rank).is_silent &&
           !record.ending.is_clean_exit();
  }

  std::string state_of(int rank) const {
    const FinalState& state = graph_.final_state(rank);
    if (!table_.ranks.contains(rank)) return "left no file";
    if (!state.is_known) return "left no whole record";
    const Rank& record = table_.ranks.at(rank);
    if (!state.stuck_in.empty()) {
      const std::string operation = operation_text(table_, *state.stuck_in.front());
      if (state.is_silent) return "stopped showing signs of life in " + operation;
      if (graph_.goes_on(rank))
        return fmt::format("has issued {}, and gone on without waiting for it", operation);
      if (patience_.is_connecting(rank)) return "is still connecting to its peers inside " + operation;
      const bool passed = graph_.holds()[graph_.holds_of(rank).front()].passed_by_some;
      return fmt::format("is stuck in {}, which {}", operation,
                         passed ? "other members have finished" : "every member has entered");
    }
    if (is_gpu_stuck(rank))
      return fmt::format("has queued {}, but its GPU has not begun it",
                         operation_text(table_, *record.not_begun));
    std::string text = "is in no operation";
    if (record.ending.is_clean_exit()) {
      text = "has exited";
    } else if (state.is_silent) {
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
      const auto waiters =
          those(hold->waiters, [&](int rank) { return std::ranges::count(culprits, rank) == 0; });
      sentences.push_back(
          sentence(fmt::format("{} waited{} in {}", ranks_text(waiters), for_how_long(waiters),
                               operation_text(table_, *hold->operation))));
    }
    return join(sentences, " ");
  }

  std::string wait_for(const std::vector<int>& awaited) const {
    const Hold& hold = chief_hold_awaiting(awaited.front());
    return sentence(fmt::format("{} waited{} in {} for {}", ranks_text(hold.waiters),
                                for_how_long(hold.waiters), operation_text(table_, *hold.operation),
                                ranks_text(awaited)));
  }

  Finding blame(const std::vector<DeadEnd>& ends, const std::vector<int>& stalled) const {
    // A rank with no record may be waiting like the rest, so it is named only when no other rank explains the
    // hang.
    const auto is_known = [&](const DeadEnd& end) { return graph_.final_state(end.ranks.front()).is_known; };
    const auto is_lost = [&](const DeadEnd& end) {
      return table_.record_of(end.ranks.front()).record_is_lost;
    };
    const bool spares_the_unknown =
        std::ranges::any_of(ends, is_known) || (ends.size() > 1 && std::ranges::any_of(ends, is_lost));
    std::vector<int> culprits;
    std::vector<int> unknown;
    std::vector<int> in_cycles;
    std::vector<std::string> evidence;
    std::vector<int> described;
    std::vector<int> doubtful;
    std::vector<int> suspects;
    std::size_t blamed = 0;
    for (const DeadEnd& end : ends) {
      if (spares_the_unknown && !is_known(end)) {
        unknown.push_back(end.ranks.front());
        continue;
      }
      if (const std::vector<int> holders = unseen_holders_of(table_, graph_, end.ranks.front());
          !holders.empty()) {
        doubtful.push_back(end.ranks.front());
        suspects.push_back(end.ranks.front());
        extend(suspects, holders);
        continue;
      }
      const bool is_described = blamed++ < kMostCulpritsDescribed;
      const Blame each = end.is_cycle ? explain_deadlock(table_, graph_, end.ranks) : Blame{end.ranks};
      if (const auto doubt = doubt_about_cycle(table_, graph_, end, each)) {
        extend(suspects, end.ranks);
        if (is_described) evidence.push_back(*doubt);
        continue;
      }
      extend(culprits, each.ranks);
      if (end.is_cycle) extend(in_cycles, end.ranks);
      if (is_described && end.is_cycle) evidence.push_back(each.evidence);
      if (is_described && !end.is_cycle) described.push_back(end.ranks.front());
    }
    if (!described.empty()) evidence.insert(evidence.begin(), evidence_against(described));
    if (blamed > kMostCulpritsDescribed) {
      evidence.push_back(fmt::format("There are {} more such cases.", blamed - kMostCulpritsDescribed));
    }
    if (!doubtful.empty()) {
      evidence.push_back(fmt::format(
          "{} But completion on the GPU was not recorded, so this evidence cannot tell which of {} holds "
          "up the others.",
          wait_for(doubtful), ranks_text(suspects)));
    }
    const std::vector<int> waiting = graph_.held_up_by(culprits.empty() ? doubtful : culprits);
    if (!waiting.empty()) {
      evidence.push_back(fmt::format("This holds up {} of the {} ranks.", waiting.size(), table_.world_size));
    }
    if (evidence.empty()) evidence.push_back(wait_for(unknown));
    if (!unknown.empty()) {
      evidence.push_back(fmt::format("Also awaited, but with no record to tell culprit from victim: {}.",
                                     ranks_text(unknown)));
    }
    const auto rests_on_calls = [&](int rank) {
      return table_.record_of(rank).has_unseen_work && !table_.record_of(rank).not_begun;
    };
    if (std::ranges::any_of(culprits, rests_on_calls))
      evidence.emplace_back(
          "Completion on the GPU was not recorded, so this goes by the hosts' calls alone.");
    const bool may_be_pause = !culprits.empty() && patience_.is_elsewhere(culprits.front()) &&
                              patience_.with(culprits) > 0 && longest_wait(stalled) < kSureStall;
    if (may_be_pause)
      evidence.emplace_back("The job still runs, and a long first checkpoint would look the same.");
    const std::vector<int> gpu_stuck = those(culprits, [&](int rank) { return is_gpu_stuck(rank); });
    const auto is_in_doubt = [&](int rank) { return may_wait_in_hidden_message(rank); };
    if (const std::vector<int> hidden = those(culprits, is_in_doubt); !hidden.empty()) {
      std::erase_if(culprits, is_in_doubt);
      extend(suspects, hidden);
      evidence.push_back(fmt::format(
          "The flight recorder leaves out Gloo's sends and receives, and {} may be waiting in one, so this "
          "evidence cannot tell culprit from victim there. `paceline trace` records them.",
          ranks_text(hidden)));
    }
    return make_hang(table_, culprits, join(evidence, " "),
                     {.waiting = waiting,
                      .cycle = in_cycles,
                      .unrecorded = unknown,
                      .suspects = suspects,
                      .gpu_stuck = gpu_stuck,
                      .lasted = duration_of(stalled)});
  }

  /// An operation that all its members have entered. A batch of messages counts as one such operation.
  const Hold* hold_that_lacks_nobody(const std::vector<int>& stalled) const {
    const auto found = std::ranges::find_if(graph_.holds(), [&](const Hold& hold) {
      return !hold.passed_by_some && (hold.awaited.empty() || table_.is_message(*hold.operation)) &&
             std::ranges::includes(stalled, hold.waiters);
    });
    return found != graph_.holds().end() ? &*found : nullptr;
  }

  Finding blame_nobody(const Hold& hold, const std::vector<int>& stalled) const {
    const bool is_exchange = table_.is_message(*hold.operation);
    const std::vector<int>& waiters = is_exchange ? stalled : hold.waiters;
    const Communicator& communicator = table_.communicator_of(*hold.operation);
    const std::string place = is_exchange ? "an exchange of messages on " + communicator.name
                                          : operation_text(table_, *hold.operation);
    std::string evidence =
        sentence(fmt::format("{} waited{} in {}", ranks_text(waiters), for_how_long(waiters), place));
    std::vector<int> suspects;
    // A set-up call that has no number is MPI_Init, or makes an NCCL communicator from nothing.
    const bool starts =
        table_.kind_of(*hold.operation) == OperationKind::kSetup && hold.operation->sequence == kNoSequence;
    const bool connects =
        starts || std::ranges::all_of(waiters, [&](int rank) { return patience_.is_connecting(rank); });
    if (!is_exchange && communicator.members.size() != waiters.size()) {
      suspects = communicator.members;
      for (int rank = 0; communicator.members.empty() && rank < table_.world_size; ++rank)
        suspects.push_back(rank);
      std::erase_if(suspects,
                    [&](int rank) { return rank == kNoRank || std::ranges::count(waiters, rank) > 0; });
      evidence += " The record does not say which ranks were missing, so it singles out none.";
    } else if (connects) {
      evidence += fmt::format(" They were still connecting{}, so the evidence singles out no rank.",
                              starts ? "" : ", as NCCL does inside a first call");
    } else {
      evidence +=
          " Every known member had entered it, so the evidence singles out no rank. Suspect the network or a "
          "device.";
    }
    return make_hang(table_, {}, evidence,
                     {.waiting = stalled,
                      .suspects = suspects,
                      .connecting = connects && suspects.empty(),
                      .lasted = duration_of(stalled)});
  }

  std::string note_on(const std::vector<int>& waiting, const std::vector<int>& awaited) const {
    const std::string place = operation_text(table_, *graph_.final_state(waiting.front()).stuck_in.front());
    std::string deed = "waiting for " + ranks_text(awaited);
    if (std::ranges::includes(waiting, awaited))
      deed = (patience_.is_connecting(waiting.front()) ? "connecting inside " : "waiting in ") + place;
    if (!patience_.is_running(waiting.front())) {
      return fmt::format("When the record ended, {} had been {}{}. That is not enough to call a hang.",
                         ranks_text(waiting), deed, for_how_long(waiting));
    }
    return sentence(fmt::format("{} {} been {}{}", ranks_text(waiting), waiting.size() == 1 ? "has" : "have",
                                deed, for_how_long(waiting))) +
           " That is not yet enough to call a hang; --hang-after sets how long is.";
  }

  const EventTable& table_;
  const WaitGraph& graph_;
  const DiagnoseOptions& options_;
  Patience patience_;
  Nanoseconds until_;
  Nanoseconds last_heartbeat_ = last_heartbeat(table_);
};

}  // namespace

Finding make_hang(const EventTable& table, std::vector<int> culprits, std::string evidence,
                  const HangDetails& details) {
  const auto in_order = [](const std::vector<int>& ranks) {
    const std::set<int> distinct(ranks.begin(), ranks.end());
    return std::vector<int>(distinct.begin(), distinct.end());
  };
  Finding finding = make_finding(table, FindingKind::kHang, std::move(culprits), std::move(evidence));
  finding.details.set("waiting", details.waiting);
  finding.details.set("deadlock", !details.cycle.empty());
  finding.details.set("cycle", details.cycle);
  finding.details.set("unrecorded", details.unrecorded);
  finding.details.set("suspects", in_order(details.suspects));
  finding.details.set("gpu_stuck", in_order(details.gpu_stuck));
  finding.details.set("connecting", details.connecting);
  finding.details.set("seconds", details.lasted ? Value(to_seconds(*details.lasted)) : Value());
  return finding;
}

HangSearch find_hang(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                     Nanoseconds until) {
  HangSearch search =
      graph.holds().empty() ? HangSearch() : HangFinder(table, graph, options, until).search();
  if (!search.hang && search.note.empty()) search.note = note_on_idle_gpus(table, graph);
  return search;
}

}  // namespace paceline::trace
