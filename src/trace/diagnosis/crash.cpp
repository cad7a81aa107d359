#include "trace/diagnosis/crash.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "trace/diagnosis/wording.h"

namespace paceline::trace {
namespace {

/// How far apart a launcher's signals may reach the ranks of a busy host.
constexpr Nanoseconds kSignalSpread = 50 * kMillisecond;
/// How long a rank may take from closing its connections to being gone, and its peers to notice.
constexpr Nanoseconds kTeardown = 500 * kMillisecond;
/// Longer than Paceline takes to stop a job.
constexpr Nanoseconds kStopping = 30 * kSecond;

enum class Manner : std::uint8_t {
  /// A fault, an abort, or an exit in the middle of the job.
  kOwn,
  /// SIGKILL, which may be meant for this rank or for the job.
  kKilled,
  /// SIGTERM and the like.
  kAsked,
  kStoppedByPaceline,
};

struct Death {
  int rank;
  Manner manner;
  const Ending* ending;
  /// They differ when only heartbeats tell.
  Nanoseconds earliest;
  Nanoseconds latest;
  /// It ended itself while waiting for others, as a rank does that loses a peer.
  bool is_reaction;

  bool is_like(const Death& other) const {
    return ending->fate == other.ending->fate && ending->code == other.ending->code;
  }
};

bool is_signal(const Ending& ending, std::initializer_list<int> signals) {
  return ending.fate == Fate::kSignalled && std::ranges::count(signals, ending.code) > 0;
}

bool is_fault(const Ending& ending) { return is_signal(ending, {SIGSEGV, SIGBUS, SIGILL, SIGFPE}); }

bool has_finalized(const EventTable& table, const Rank& rank) {
  return !rank.operations.empty() && table.kind_of(rank.operations.back()) == OperationKind::kFinalize &&
         rank.operations.back().state == State::kCompleted;
}

bool uses_mpi(const EventTable& table) {
  return std::ranges::any_of(table.calls(),
                             [&](const Call& call) { return table.names[call.name].starts_with("MPI_"); });
}

std::vector<int> ranks_of(const std::vector<Death>& deaths) {
  std::vector<int> ranks;
  ranks.reserve(deaths.size());
  for (const Death& death : deaths) ranks.push_back(death.rank);
  return ranks;
}

template <typename Test>
std::vector<Death> those(std::vector<Death> deaths, Test test) {
  std::erase_if(deaths, [&](const Death& death) { return !test(death); });
  return deaths;
}

class CrashFinder {
 public:
  CrashFinder(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options)
      : table_(table), graph_(graph), options_(options) {
    std::vector<bool> awaited(static_cast<std::size_t>(table.world_size));
    for (const WaitGraph::Hold& hold : graph.holds()) {
      for (const int rank : hold.awaited) awaited[static_cast<std::size_t>(rank)] = true;
    }
    const bool must_finalize = uses_mpi(table);
    const bool all_left_quietly =
        graph.holds().empty() && std::ranges::all_of(table.ranks, [&](const auto& each) {
          return each.second.ending.fate == Fate::kExited && !was_stopped(each.first);
        });
    for (const auto& [number, rank] : table.ranks) {
      const Ending& ending = rank.ending;
      if (ending.fate == Fate::kUnknown || ending.fate == Fate::kRunning) continue;
      if (ending.fate == Fate::kExited && !was_stopped(number)) {
        // An exit is a crash only when it leaves the job unfinished.
        const bool is_early = ending.code != 0 || awaited[static_cast<std::size_t>(number)] ||
                              (must_finalize && !rank.cut_short);
        if (!is_early || all_left_quietly || has_finalized(table, rank)) {
          if (ending.code != 0) failed_at_the_end_.push_back(number);
          continue;
        }
      }
      add_death(number, ending);
    }
    std::ranges::stable_sort(deaths_, {}, &Death::earliest);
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
      notes.emplace_back("The job was stopped from outside: no rank died first.");
    }
  }

 private:
  bool was_stopped(int rank) const {
    const auto seen = options_.endings.find(rank);
    return seen != options_.endings.end() && seen->second.stopped;
  }

  void add_death(int rank, const Ending& ending) {
    Death death{rank, Manner::kOwn, &ending, ending.time, ending.time, false};
    if (ending.time == kNoTime) {
      if (ending.last_alive == kNoTime) return;
      // A busy host can delay a heartbeat by as much again.
      death.earliest = ending.last_alive;
      death.latest = ending.last_alive + 2 * std::min(ending.heartbeat, kStopping);
    }
    if (ending.fate == Fate::kVanished || is_signal(ending, {SIGKILL})) death.manner = Manner::kKilled;
    if (is_signal(ending, {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU})) death.manner = Manner::kAsked;
    // A rank that is writing its core dump still runs when the agent looks.
    if (was_stopped(rank) && !is_fault(ending)) death.manner = Manner::kStoppedByPaceline;
    death.is_reaction = death.manner == Manner::kOwn && !is_fault(ending) && graph_.is_stuck(rank);
    deaths_.push_back(death);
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
    if (options_.endings.contains(death.rank) && !was_stopped(death.rank)) return false;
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
    const bool others_left = std::ranges::any_of(table_.ranks, [&](const auto& each) {
      return each.second.ending.fate == Fate::kExited && !was_stopped(each.first);
    });
    return others_left ? std::nullopt : std::optional(blame({first}, ""));
  }

  Crash after_own_death(const Death& chief, const std::vector<Death>& suspects) const {
    const std::vector<Death> alike = those(suspects, [&](const Death& death) {
      return death.is_like(chief) && !death.is_reaction && death.earliest <= chief.latest + kTeardown;
    });
    if (alike.size() > 1 && alike.size() == table_.ranks.size()) {
      return blame_nobody(chief, fmt::format("Every rank {} within {}", ending_text(*chief.ending),
                                             time_text(alike.back().earliest - chief.earliest)));
    }
    // One rank's death makes others exit or abort, but gives none a fault of its own.
    return blame(is_fault(*chief.ending) ? alike : std::vector{chief}, "");
  }

  std::optional<Crash> after_kill(const Death& chief, const std::vector<Death>& suspects) const {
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
      return blame(killed, "");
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
    Crash crash = blame({first}, "");
    if (together.size() > 1) {
      std::vector<int> awaited;
      for (const DeadEnd& end : graph_.dead_ends_from(ranks_of(together))) {
        if (!end.is_cycle) awaited.push_back(end.ranks.front());
      }
      const std::string what =
          fmt::format("{} gave up together, the first in {}", ranks_text(ranks_of(together)),
                      operation_text(table_, *graph_.standing(first.rank).stuck_in.front()));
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

  Crash blame(const std::vector<Death>& culprits, const std::string& more) const {
    const Death& first = culprits.front();
    const std::vector<Operation>& operations = table_.ranks.at(first.rank).operations;
    std::string where = table_.ranks.at(first.rank).cut_short ? "at a point that is not on record"
                                                              : "before any traced operation";
    if (!operations.empty()) {
      const State state = operations.back().state;
      const bool inside = state == State::kUnfinished && operations.back().timing == Timing::kBlocking;
      where = (inside ? "in " : "after ") + operation_text(table_, operations.back()) +
              (state == State::kFailed ? " had failed" : "");
    }
    std::string evidence =
        sentence(fmt::format("{} {} {}", rank_text(table_, first.rank), ending_text(*first.ending), where));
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
  std::vector<int> failed_at_the_end_;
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
