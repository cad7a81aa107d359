#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "trace/analysis/diagnosis/failures.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

using enum Backlog::Stage;

/// Backlogs holds the ranks with unfinished work, by how far it had got.
struct Backlogs {
  std::vector<int> all;
  std::vector<int> started;
  std::vector<int> not_started;
  /// Any rank may be holding up the others, unless it has left or its GPU is known to have started its part.
  std::vector<int> suspects;
  /// That of the GPU that moved last.
  Nanoseconds lasted = kLatestTime;
  bool is_every_rank = true;

  explicit Backlogs(const EventTable& table) {
    for (int number = 0; number < table.world_size; ++number) {
      const Rank& rank = table.record_of(number);
      if (rank.ending.is_clean_exit()) continue;
      if (!rank.backlog || rank.backlog->stage != kStarted) suspects.push_back(number);
      if (!rank.backlog) {
        is_every_rank = false;
        continue;
      }
      all.push_back(number);
      if (rank.backlog->stage == kStarted) started.push_back(number);
      if (rank.backlog->stage == kNoneStarted) not_started.push_back(number);
      lasted = std::min(lasted, rank.backlog->lasted);
    }
  }

  /// A GPU that has started nothing may be waiting in what PyTorch does not list, such as a graph or a
  /// library's own kernel. But what it waited for would then be a second such GPU.
  bool single_out_a_rank() const {
    return is_every_rank && not_started.size() == 1 && !started.empty() && started.size() + 1 == all.size();
  }
};

Finding hang_of(const EventTable& table, const Backlogs& backlogs) {
  std::vector<int> culprits;
  std::string evidence = fmt::format("PyTorch saw NCCL work stay unfinished for {} on {}. ",
                                     time_text(backlogs.lasted), ranks_text(backlogs.all));
  if (backlogs.single_out_a_rank()) {
    culprits = backlogs.not_started;
    evidence += fmt::format(
        "The GPU of {} started none of it, and so is stuck in earlier work, while {} started theirs and "
        "waited.",
        rank_text(table, culprits.front()), ranks_text(backlogs.started));
  } else if (backlogs.started.empty() && backlogs.not_started.empty()) {
    evidence +=
        "It did not record which GPUs had started theirs, so the evidence singles out no rank. To see that, "
        "run with TORCH_NCCL_ENABLE_TIMING=1.";
  } else if (backlogs.not_started.empty()) {
    evidence += "No GPU is known to have held back its part, so the evidence singles out no rank.";
  } else {
    evidence += fmt::format(
        "None of it had started on {}. A GPU can also wait for another in work that is not listed, such as a "
        "graph, so the evidence singles out no rank.",
        ranks_text(backlogs.not_started));
  }
  return make_hang(table, culprits, evidence,
                   {.waiting = culprits.empty() ? backlogs.all : backlogs.started,
                    .suspects = culprits.empty() ? backlogs.suspects : std::vector<int>(),
                    .gpu_stuck = culprits,
                    .lasted = backlogs.lasted});
}

/// Hosts run ahead of their GPUs by different amounts, so the one that issued least need not be at fault.
bool names_only_waiters(const EventTable& table, const WaitGraph& graph, const Finding& hang) {
  return !hang.ranks.empty() && !hang.details["deadlock"].boolean() &&
         std::ranges::all_of(hang.ranks, [&](int number) {
           const Rank& rank = table.record_of(number);
           return rank.backlog && rank.has_unseen_work && !rank.not_begun &&
                  !graph.final_state(number).is_silent;
         });
}

/// PyTorch's watchdog aborts a rank whose work times out, or makes it raise an error.
bool has_timed_out(const EventTable& table, int number) {
  if (!table.record_of(number).backlog) return false;
  const Ending& ending = table.record_of(number).ending;
  return ending.fate == Fate::kExited || (ending.fate == Fate::kSignalled && ending.code == SIGABRT);
}

}  // namespace

void weigh_backlogs(const EventTable& table, const WaitGraph& graph, const DiagnoseOptions& options,
                    HangSearch& search, std::optional<Crash>& crash) {
  const Backlogs backlogs(table);
  if (backlogs.all.empty()) return;
  // The GPUs of a dead rank's peers wait for it.
  if (crash &&
      !std::ranges::all_of(crash->finding.ranks, [&](int rank) { return has_timed_out(table, rank); }))
    return;

  if (search.hang) {
    const bool is_known_better = backlogs.single_out_a_rank() && search.hang->ranks != backlogs.not_started;
    if (is_known_better || names_only_waiters(table, graph, *search.hang))
      search.hang = hang_of(table, backlogs);
  } else {
    const auto is_unseen = [&](int rank) { return table.ranks.at(rank).has_unseen_work; };
    if (std::ranges::none_of(backlogs.all, is_unseen)) return;
    const Patience patience(table, graph, options);
    const bool is_running = patience.is_running(backlogs.all.front());
    // A rank with nothing queued may be writing a checkpoint.
    Nanoseconds least = is_running && !backlogs.is_every_rank ? patience.with({}) : 0;
    for (const int rank : backlogs.all) least = std::max(least, patience.of_waiter(rank));
    if (backlogs.lasted < least) {
      if (is_running && !search.undecided_for) search.undecided_for = least - backlogs.lasted;
      return;
    }
    search = {.hang = hang_of(table, backlogs)};
  }
  if (crash) crash->gave_up_waiting = true;
}

}  // namespace paceline::trace
