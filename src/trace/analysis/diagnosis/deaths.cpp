#include "trace/analysis/diagnosis/deaths.h"

#include <algorithm>
#include <csignal>
#include <optional>

namespace paceline::trace {
namespace {

/// No time-out is shorter.
constexpr Nanoseconds kLeastTimeout = kSecond;

bool is_signal(const Ending& ending, std::initializer_list<int> signals) {
  return ending.fate == Fate::kSignalled && std::ranges::count(signals, ending.code) > 0;
}

bool has_finalized(const EventTable& table, const Rank& rank) {
  return !rank.operations.empty() && table.kind_of(rank.operations.back()) == OperationKind::kFinalize &&
         rank.operations.back().state == State::kCompleted;
}

bool uses_mpi(const EventTable& table) {
  return std::ranges::any_of(table.calls(),
                             [&](const Call& call) { return table.names[call.name].starts_with("MPI_"); });
}

/// A program goes on while Gloo works, so a rank may die by itself with a collective under way.
bool was_waiting(const EventTable& table, const WaitGraph& graph, const Death& death) {
  if (!graph.is_stuck(death.rank)) return false;
  const Operation& operation = *graph.standing(death.rank).stuck_in.front();
  return !table.source.logs_calls || !is_gloo(table, operation) || operation.state == State::kFailed ||
         operation.timing == Timing::kBlocking ||
         (death.latest - operation.begin >= kLeastTimeout && !graph.goes_on(death.rank));
}

/// PyTorch's watchdog aborts a rank whose GPU has waited too long, and Gloo raises an error in a send or
/// receive.
bool may_have_timed_out(const EventTable& table, const Rank& rank, const Death& death, bool is_awaited) {
  const bool has_aborted = is_signal(rank.ending, {SIGABRT});
  if (!has_aborted && (rank.ending.fate != Fate::kExited || rank.ending.code == 0)) return false;
  if (rank.operations.empty()) return table.source.is_snapshot && !rank.cut_short && !is_awaited;
  const Operation& last = rank.operations.back();
  return death.earliest - last.begin >= kLeastTimeout &&
         (rank.hides_messages || (has_aborted && !is_awaited && last.state == State::kIssued));
}

std::optional<Death> death_of(const EventTable& table, const WaitGraph& graph, int rank, bool is_stopped,
                              bool is_awaited) {
  const Rank& record = table.ranks.at(rank);
  const Ending& ending = record.ending;
  Death death{rank, Manner::kOwn, &ending, ending.time, ending.time, false};
  if (ending.time == kNoTime) {
    if (ending.last_alive == kNoTime) return std::nullopt;
    // A busy host can delay a heartbeat by as much again.
    death.earliest = ending.last_alive;
    death.latest = ending.last_alive + 2 * std::min(ending.heartbeat, kStopping);
  }
  if (ending.fate == Fate::kVanished || is_signal(ending, {SIGKILL})) death.manner = Manner::kKilled;
  if (is_signal(ending, {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU})) death.manner = Manner::kAsked;
  death.is_provoked = is_signal(ending, {SIGABRT}) && ending.on_a_message;
  // A rank that is writing its core dump still runs when the agent looks.
  if (is_stopped && !is_fault(ending) && !death.is_provoked) death.manner = Manner::kStoppedByPaceline;
  death.is_reaction = death.manner == Manner::kOwn && !is_fault(ending) && was_waiting(table, graph, death);
  death.may_have_timed_out = !death.is_reaction && may_have_timed_out(table, record, death, is_awaited);
  return death;
}

}  // namespace

bool is_fault(const Ending& ending) { return is_signal(ending, {SIGSEGV, SIGBUS, SIGILL, SIGFPE}); }

bool was_stopped(const DiagnoseOptions& options, int rank) {
  const auto seen = options.endings.find(rank);
  return seen != options.endings.end() && seen->second.stopped;
}

Deaths find_deaths(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options) {
  std::vector<bool> awaited(static_cast<std::size_t>(table.world_size));
  for (const WaitGraph::Hold& hold : graph.holds()) {
    for (const int rank : hold.awaited) awaited[static_cast<std::size_t>(rank)] = true;
  }
  const bool must_finalize = uses_mpi(table);
  const bool all_left_quietly =
      graph.holds().empty() && std::ranges::all_of(table.ranks, [&](const auto& each) {
        return each.second.ending.fate == Fate::kExited && !was_stopped(options, each.first);
      });
  Deaths deaths;
  for (const auto& [number, rank] : table.ranks) {
    const Ending& ending = rank.ending;
    if (ending.fate == Fate::kUnknown || ending.fate == Fate::kRunning) continue;
    const bool is_stopped = was_stopped(options, number);
    const bool is_awaited = awaited[static_cast<std::size_t>(number)];
    if (ending.fate == Fate::kExited && !is_stopped) {
      // An exit is a crash only when it leaves the job unfinished.
      const bool is_early = ending.code != 0 || is_awaited || (must_finalize && !rank.cut_short);
      if (!is_early || all_left_quietly || has_finalized(table, rank)) {
        if (ending.code != 0) deaths.failed_at_the_end.push_back(number);
        continue;
      }
    }
    if (const auto death = death_of(table, graph, number, is_stopped, is_awaited))
      deaths.all.push_back(*death);
  }
  std::ranges::stable_sort(deaths.all, {}, &Death::earliest);
  return deaths;
}

}  // namespace paceline::trace
