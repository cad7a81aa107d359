#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <vector>

#include "base/lists.h"
#include "trace/analysis/diagnosis/failures.h"
#include "trace/analysis/diagnosis/wait_graph.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

/// Paceline stops a job in less time than this.
constexpr Nanoseconds kStopping = 30 * kSecond;

/// Manner says what ended a rank.
enum class Manner : std::uint8_t {
  /// A fault, an abort, or an exit in the middle of the job.
  kOwn,
  /// SIGKILL, which may be meant for this rank or for the job.
  kKilled,
  /// SIGTERM and the like.
  kAsked,
  kStoppedByPaceline,
};

/// Death says how and when one rank died, before any is blamed.
struct Death {
  int rank;
  Manner manner;
  const Ending* ending;
  /// These bound the time of death, and differ when only heartbeats tell it.
  Nanoseconds earliest;
  Nanoseconds latest;
  /// It ended itself while waiting for others, as a rank does that loses a peer.
  bool is_reaction;
  /// It aborted on a peer's message that did not fit.
  bool is_provoked = false;
  /// It ended as it would after a time-out in a wait that the record leaves out.
  bool may_have_timed_out = false;

  bool is_like(const Death& other) const {
    return ending->fate == other.ending->fate && ending->code == other.ending->code;
  }
};

/// No library's time-out is shorter than this.
constexpr Nanoseconds kLeastTimeout = kSecond;

bool is_signal(const Ending& ending, std::initializer_list<int> signals) {
  return ending.fate == Fate::kSignalled && std::ranges::count(signals, ending.code) > 0;
}

/// Whether the rank died of a signal that no peer can bring about.
bool is_fault(const Ending& ending) { return is_signal(ending, {SIGSEGV, SIGBUS, SIGILL, SIGFPE}); }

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
  const Operation& operation = *graph.final_state(death.rank).stuck_in.front();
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

bool was_stopped(const DiagnoseOptions& options, int rank) {
  const auto seen = options.endings.find(rank);
  return seen != options.endings.end() && seen->second.stopped;
}

/// How far apart a launcher's signals may reach the ranks of a busy host.
constexpr Nanoseconds kSignalSpread = 50 * kMillisecond;
/// How long a rank may take from closing its connections to being gone, and its peers to notice.
constexpr Nanoseconds kTeardown = 500 * kMillisecond;

std::vector<int> ranks_of(const std::vector<Death>& deaths) { return mapped(deaths, &Death::rank); }

std::string stop_text(std::optional<StopReason> reason) {
  if (!reason) return "The job was stopped from outside";
  switch (*reason) {
    case StopReason::kHang:
      return "Paceline stopped the job as hung";
    case StopReason::kTimeLimit:
      return "Paceline stopped the job at its time limit";
    case StopReason::kProcessFailed:
      return "Paceline stopped the job when one of its processes failed";
    default:
      return "Paceline cancelled the job";
  }
}

/// CrashFinder tells the rank that died first from those that followed it.
class CrashFinder {
 public:
  CrashFinder(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options)
      : table_(table), graph_(graph), options_(options) {
    for (const auto& [number, rank] : table.ranks) {
      if (rank.ending.fate == Fate::kExited && !was_stopped(options, number)) ++own_exits_;
    }
    find_deaths();
  }

  std::optional<Crash> find() const {
    if (all_exited_at_once()) return std::nullopt;
    const std::vector<Death> suspects = those(deaths_, [&, stop = first_stop()](const Death& death) {
      const bool is_clearly_before =
          death.manner == Manner::kOwn ? death.latest < stop : death.latest + kSignalSpread < stop;
      return death.manner <= Manner::kKilled && is_clearly_before && !is_part_of_a_planned_stop(death);
    });
    if (suspects.empty()) return lone_signal();
    const Death& first = suspects.front();
    const auto provoked = std::ranges::find_if(suspects, &Death::is_provoked);
    if (provoked != suspects.end() && provoked->earliest <= first.latest + kTeardown &&
        !is_fault(*first.ending)) {
      return blame_nobody(*provoked,
                          fmt::format("{} aborted {} on a peer's message that was larger than it expected. "
                                      "Either of them may have had the wrong size",
                                      rank_text(table_, provoked->rank), place_of(provoked->rank)));
    }

    // Peers can notice a death, and end themselves, before the dying rank is gone.
    const auto cause = std::ranges::find_if(suspects, [&](const Death& death) {
      return !death.is_reaction && death.earliest <= first.latest + kTeardown &&
             was_idle_since(death.rank, first.latest) &&
             (death.manner == Manner::kOwn || death.earliest <= first.latest);
    });
    if (first.is_reaction && cause == suspects.end()) return after_reactions(suspects);
    const Death& chief = first.is_reaction ? *cause : first;
    return chief.manner == Manner::kKilled ? after_kill(chief, suspects) : after_own_death(chief, suspects);
  }

  void add_notes(std::vector<std::string>& notes) const {
    if (!failed_at_the_end_.empty()) {
      notes.push_back(
          sentence(ranks_text(failed_at_the_end_) + " exited with an error, but left no rank waiting"));
    }
    if (all_exited_at_once()) {
      notes.push_back(
          fmt::format("The ranks {} together: none died first.", ending_text(*deaths_.front().ending)));
    } else if (!deaths_.empty()) {
      notes.push_back(stop_text(options_.stopped) + ": no rank died first.");
    }
  }

 private:
  void find_deaths() {
    std::vector<bool> awaited(static_cast<std::size_t>(table_.world_size));
    for (const WaitGraph::Hold& hold : graph_.holds()) {
      for (const int rank : hold.awaited) awaited[static_cast<std::size_t>(rank)] = true;
    }
    const bool must_finalize = uses_mpi(table_);
    const bool all_left_quietly = graph_.holds().empty() && own_exits_ == table_.ranks.size();
    for (const auto& [number, rank] : table_.ranks) {
      const Ending& ending = rank.ending;
      if (ending.fate == Fate::kUnknown || ending.fate == Fate::kRunning) continue;
      const bool is_stopped = was_stopped(options_, number);
      const bool is_awaited = awaited[static_cast<std::size_t>(number)];
      if (ending.fate == Fate::kExited && !is_stopped) {
        // An exit is a crash only when it leaves the job unfinished.
        const bool is_early = ending.code != 0 || is_awaited || (must_finalize && !rank.cut_short);
        if (!is_early || all_left_quietly || has_finalized(table_, rank)) {
          if (ending.code != 0) failed_at_the_end_.push_back(number);
          continue;
        }
      }
      if (const auto death = death_of(table_, graph_, number, is_stopped, is_awaited))
        deaths_.push_back(*death);
    }
    std::ranges::stable_sort(deaths_, {}, &Death::earliest);
  }

  /// Ranks that lose a peer see an operation fail. Those that lose their launcher, or that all come to the
  /// same bad end, just exit, and the one that is quickest or outside a call is not to blame.
  bool all_exited_at_once() const {
    const std::vector<Death> alike = those(deaths_, [&](const Death& death) {
      const std::vector<Operation>& operations = table_.ranks.at(death.rank).operations;
      return death.ending->fate == Fate::kExited && death.is_like(deaths_.front()) &&
             death.earliest <= deaths_.front().latest + 2 * kTeardown &&
             (operations.empty() || operations.back().state != State::kFailed);
    });
    // With nobody left waiting, a launcher may stop the slowest on their way out.
    return alike.size() > 1 && (alike.size() == table_.ranks.size() || graph_.holds().empty());
  }

  /// When the job was first seen being stopped.
  Nanoseconds first_stop() const {
    Nanoseconds first = kLatestTime;
    for (const Death& death : deaths_) {
      // The agent's own word on who it stopped needs no clock, unless others were not under its eye.
      const bool counts = death.manner == Manner::kAsked || (death.manner == Manner::kStoppedByPaceline &&
                                                             options_.stopped != StopReason::kProcessFailed);
      if (counts) first = std::min(first, death.latest);
    }
    return first;
  }

  bool is_part_of_a_planned_stop(const Death& death) const {
    if (!options_.stopped || options_.stopped == StopReason::kProcessFailed) return false;
    if (options_.endings.contains(death.rank) && !was_stopped(options_, death.rank)) return false;
    // With heartbeats alone, a rank that froze and was stopped with the rest looks as if it had died early.
    return death.earliest != death.latest || death.latest + kStopping > deaths_.back().earliest;
  }

  bool was_idle_since(int rank, Nanoseconds time) const {
    const std::vector<Operation>& operations = table_.ranks.at(rank).operations;
    return operations.empty() || operations.back().begin <= time;
  }

  /// One rank alone was told to end, well before the rest.
  std::optional<Crash> lone_signal() const {
    const bool planned = options_.stopped && options_.stopped != StopReason::kProcessFailed;
    const std::vector<Death> unstopped =
        those(deaths_, [](const Death& death) { return death.manner <= Manner::kAsked; });
    if (planned || unstopped.empty() || table_.world_size < 2) return std::nullopt;
    const Death& first = unstopped.front();
    if (first.manner != Manner::kAsked) return std::nullopt;
    if (unstopped.size() > 1 && unstopped[1].earliest < first.latest + kTeardown) return std::nullopt;
    // Ranks that handle the signal exit in good order instead.
    return own_exits_ > 0 ? std::nullopt : std::optional(blame({first}));
  }

  Crash after_own_death(const Death& chief, const std::vector<Death>& suspects) const {
    const std::vector<Death> alike = those(suspects, [&](const Death& death) {
      return death.is_like(chief) && !death.is_reaction && death.earliest <= chief.latest + kTeardown;
    });
    if (alike.size() > 1 && alike.size() == table_.ranks.size()) {
      return blame_nobody(chief, fmt::format("Every rank {} within {}", ending_text(*chief.ending),
                                             time_text(alike.back().earliest - chief.earliest)));
    }
    if (chief.may_have_timed_out) {
      return blame_nobody(chief, text_of(chief) + ". It may have timed out in a wait that was not recorded");
    }
    // One rank's death makes others exit or abort, but gives none a fault of its own.
    return blame(is_fault(*chief.ending) ? alike : std::vector{chief});
  }

  Crash after_kill(const Death& chief, const std::vector<Death>& suspects) const {
    const std::vector<Death> together = those(suspects, [&](const Death& death) {
      return !death.is_reaction && death.earliest <= chief.latest + kSignalSpread;
    });
    // Some launchers kill the rest at once, within a heartbeat of a death that did leave word.
    const auto own = std::ranges::find(together, Manner::kOwn, &Death::manner);
    if (own != together.end() && own->earliest <= chief.latest) return after_own_death(*own, suspects);
    const std::vector<Death> killed =
        those(together, [](const Death& death) { return death.manner == Manner::kKilled; });
    const std::string& host = table_.ranks.at(chief.rank).host;
    const bool one_host = std::ranges::all_of(
        killed, [&](const Death& death) { return table_.ranks.at(death.rank).host == host; });
    if (killed.size() == 1 || 2 * killed.size() <= table_.ranks.size() ||
        (one_host && killed.size() < table_.ranks.size())) {
      return blame(killed);
    }

    const bool was_seen_first = chief.earliest == chief.latest && chief.latest < killed[1].earliest;
    const std::vector<DeadEnd> ends = graph_.dead_ends_from(graph_.stuck_ranks());
    if (was_seen_first && ends.size() == 1 && ends.front().ranks == std::vector{chief.rank}) {
      return blame({chief}, " They were waiting for it.");
    }
    std::string what = fmt::format("{} were killed within {} of each other", ranks_text(ranks_of(killed)),
                                   time_text(killed.back().latest - chief.earliest));
    if (was_seen_first) what += fmt::format(", rank {} first", chief.rank);
    return blame_nobody(chief, what);
  }

  Crash after_reactions(const std::vector<Death>& suspects) const {
    const Death& first = suspects.front();
    const std::vector<Death> together = those(suspects, [&](const Death& death) {
      return death.is_reaction && death.earliest <= first.latest + kTeardown;
    });
    const Operation& operation = *graph_.final_state(first.rank).stuck_in.front();
    const bool is_alone = together.size() == 1;
    // A call of MPI's or NCCL's that fails on one rank alone points at that rank.
    Crash crash = blame({first});
    if (!is_alone || is_gloo(table_, operation)) {
      std::vector<int> awaited;
      for (const DeadEnd& end : graph_.dead_ends_from(ranks_of(together))) {
        // The peers of one rank that gave up may just have been on their way, unless they died too.
        const bool has_died = std::ranges::count(suspects, end.ranks.front(), &Death::rank) > 0;
        if (!end.is_cycle && (!is_alone || (has_died && !graph_.is_stuck(end.ranks.front()))))
          awaited.push_back(end.ranks.front());
      }
      const std::string what =
          fmt::format("{} gave up {}in {}", ranks_text(ranks_of(together)),
                      is_alone ? "" : "together, the first ", operation_text(table_, operation));
      crash = blame_nobody(first, what);
      if (!awaited.empty()) {
        crash.finding =
            make_finding(table_, FindingKind::kCrash, awaited,
                         sentence(fmt::format("{}, while waiting for {}", what, ranks_text(awaited))));
      }
    }
    crash.gave_up_waiting = true;
    return crash;
  }

  /// "after MPI_Bcast #3 on MPI_COMM_WORLD"
  std::string place_of(int rank) const {
    const Rank& record = table_.ranks.at(rank);
    if (record.operations.empty()) {
      const bool is_whole = !record.cut_short && !table_.calls().empty();
      return is_whole ? "before any traced operation" : "at a point that is not on record";
    }
    const Operation& last = record.operations.back();
    const bool inside =
        last.state == State::kUnfinished && (last.timing == Timing::kBlocking || is_gloo(table_, last));
    return (inside ? "in " : "after ") + operation_text(table_, last) +
           (last.state == State::kFailed ? " had failed" : "");
  }

  std::string text_of(const Death& death) const {
    return rank_text(table_, death.rank) + " " + ending_text(*death.ending) + " " + place_of(death.rank);
  }

  Crash blame(const std::vector<Death>& culprits, const std::string& more = "") const {
    const Death& first = culprits.front();
    std::string evidence = sentence(text_of(first));
    std::vector<int> ranks = ranks_of(culprits);
    if (ranks.size() > 1)
      evidence += fmt::format(" So did {}.", ranks_text({ranks.begin() + 1, ranks.end()}));
    std::ranges::sort(ranks);
    const std::vector<Death> rest =
        those(deaths_, [&](const Death& death) { return !std::ranges::binary_search(ranks, death.rank); });
    if (!rest.empty()) {
      const Nanoseconds gap = rest.front().earliest - first.earliest;
      evidence +=
          " " + sentence(fmt::format("{} ended {}", ranks_text(ranks_of(rest)),
                                     gap > 0 ? "after it, from " + time_text(gap) + " later" : "with it"));
    }
    Finding finding = make_finding(table_, FindingKind::kCrash, ranks, evidence + more);
    const Ending& ending = *first.ending;
    finding.details.set("signal", ending.fate == Fate::kSignalled ? Value(ending.code) : Value());
    finding.details.set("exit_code", ending.fate == Fate::kExited || ending.fate == Fate::kAborted
                                         ? Value(ending.code)
                                         : Value());
    return {std::move(finding), first.earliest};
  }

  Crash blame_nobody(const Death& first, const std::string& what) const {
    return {make_finding(table_, FindingKind::kCrash, {},
                         sentence(what + ", so the evidence singles out no rank")),
            first.earliest};
  }

  const EventTable& table_;
  const WaitGraph& graph_;
  const DiagnoseOptions& options_;
  /// By time.
  std::vector<Death> deaths_;
  /// The ranks that exited with an error, but left no rank waiting.
  std::vector<int> failed_at_the_end_;
  /// How many ranks exited without having been stopped.
  std::size_t own_exits_ = 0;
};

}  // namespace

std::optional<Crash> find_crash(const EventTable& table, const WaitGraph& graph,
                                const DiagnoseOptions& options, std::vector<std::string>& notes) {
  const CrashFinder finder(table, graph, options);
  std::optional<Crash> crash = finder.find();
  if (!crash) finder.add_notes(notes);
  return crash;
}

}  // namespace paceline::trace
