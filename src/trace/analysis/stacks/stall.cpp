#include "trace/analysis/stacks/stall.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/analysis/diagnosis/failures.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/stacks/ras_view.h"

namespace paceline::trace {
namespace {

/// A look's samples may span a little less than was asked for.
constexpr double kLookSlackSeconds = 0.25;
constexpr double kShortestLookSeconds = 2 - kLookSlackSeconds;
constexpr std::size_t kMostGroupsDescribed = 3;

std::string paragraph(std::vector<std::string> sentences) {
  std::erase(sentences, "");
  return join(sentences, " ");
}

bool is_one(const std::vector<int>& ranks) { return ranks.size() == 1; }

/// StallFinder weighs the ranks' standings against each other, and against NCCL's RAS.
class StallFinder {
 public:
  StallFinder(const EventTable& table, const Standings& standings, const DiagnoseOptions& options)
      : table_(table), looks_(table.looks), standings_(standings), options_(options) {
    for (const auto& [rank, host] : looks_.gone) gone_.push_back(rank);
    for (int rank = 0; rank < std::max(table.world_size, looks_.world_size); ++rank) {
      if (!standings.all().contains(rank) && !looks_.gone.contains(rank)) unseen_.push_back(rank);
    }
  }

  StallSearch search() {
    if (standings_.all().empty()) return by_ras_alone();
    if (auto absent = blame_the_absent()) return {.hang = std::move(absent)};
    if (const std::vector<int> ended = standings_.ranks_that(Stance::kEnded); !ended.empty())
      return cannot_tell(describe(ended, "ended during the look", "ended during the look"));
    const auto communicates = [&](int rank) { return standings_.of(rank).communicates; };
    if (!is_known_hung() && (ras_.moves || std::ranges::any_of(moving_, communicates) ||
                             moving_.size() == standings_.all().size()))
      return moves();
    if (!is_known_hung() && !is_dump() && looks_.seconds < least_seconds())
      return cannot_tell(fmt::format("A look of {} is too short to call a hang.", duration()));
    if (!moving_.empty()) {
      if (waiting_.empty() && !is_known_hung())
        return stuck_.empty() ? moves() : cannot_tell("Other ranks are at work.");
      if (!is_known_hung() && !is_long()) return wait_for_workers();
      if (stuck_.empty()) stuck_ = those(moving_, std::not_fn(communicates));
    }
    set_apart_likely_waiters();
    if (!stuck_.empty() && !waiting_.empty()) return blame_the_stuck();
    return waiting_.empty() ? without_waiters() : with_only_waiters();
  }

 private:
  bool is_dump() const { return looks_.seconds == 0; }
  bool is_long() const { return looks_.seconds >= to_seconds(kSureStall) - kLookSlackSeconds; }
  bool is_known_hung() const { return options_.stopped == StopReason::kHang; }
  double least_seconds() const {
    return options_.hang_after ? to_seconds(*options_.hang_after) - kLookSlackSeconds : kShortestLookSeconds;
  }
  std::string duration() const {
    return format_duration(looks_.seconds < kShortestLookSeconds
                               ? looks_.seconds
                               : std::floor(looks_.seconds + kLookSlackSeconds));
  }
  std::string for_how_long() const { return is_dump() || is_known_hung() ? "" : " for " + duration(); }

  std::string host_of(int rank) const {
    if (const auto gone = looks_.gone.find(rank); gone != looks_.gone.end()) return gone->second;
    return looks_.ranks.at(rank).host;
  }

  /// "rank 5 on node3", "ranks 4-7 on node1"
  std::string who(const std::vector<int>& ranks) const {
    const std::string host = host_of(ranks.front());
    const bool share_it = std::ranges::all_of(ranks, [&](int rank) { return host_of(rank) == host; });
    std::string text = ranks_text(ranks);
    if (looks_.ranks_are_guessed && is_one(ranks) && standings_.all().contains(ranks.front()))
      text += fmt::format(" (process {})", standings_.of(ranks.front()).main.process->pid);
    return share_it && !host.empty() ? text + " on " + host : text;
  }

  /// Says of each group of ranks that stand at one line that they `one` or `many`, and where.
  std::string describe(const std::vector<int>& ranks, const std::string& one, const std::string& many) const {
    std::vector<std::vector<int>> groups = standings_.by_line(ranks);
    if (groups.empty()) groups.push_back(ranks);
    std::vector<std::string> sentences;
    for (const std::vector<int>& group : groups) {
      if (sentences.size() == 2 * kMostGroupsDescribed) {
        sentences.push_back(
            fmt::format("Others stand at {}.",
                        count_of(std::ssize(groups) - std::int64_t{kMostGroupsDescribed}, "more line")));
        break;
      }
      sentences.push_back(sentence(who(group) + " " + (is_one(group) ? one : many)));
      sentences.push_back(standings_.place_text(group.front(), is_one(group) ? "" : "each"));
    }
    return paragraph(sentences);
  }

  std::string stuck_text() const {
    if (stuck_.empty()) return "";
    if (is_dump() || is_known_hung())
      return describe(stuck_, "is in no known wait for another rank",
                      "are in no known wait for another rank");
    const auto goes_round = [&](int rank) {
      return standings_.of(rank).root.motion == Motion::kCircling && standings_.of(rank).root.is_busy;
    };
    if (std::ranges::all_of(stuck_, goes_round))
      return describe(stuck_, "has stayed in one loop" + for_how_long(),
                      "have stayed in one loop" + for_how_long());
    return describe(stuck_, "has not moved" + for_how_long(), "have not moved" + for_how_long());
  }

  std::string waiters_text(std::size_t others) const {
    return standings_.waiters_text(
        waiting_,
        others > 0 && unseen_.empty() && waiting_.size() + others == standings_.all().size() + gone_.size());
  }

  std::string caveat() const {
    if (is_known_hung()) return "";
    if (is_dump()) return "A dump shows one moment, so this holds only if the job was standing still.";
    if (is_long()) return "";
    return "A pause of that length, as for a checkpoint, would look the same.";
  }

  std::string word_on_numbers() const {
    return looks_.ranks_are_guessed
               ? "The processes did not tell their ranks, so these numbers only count them."
               : "";
  }

  Finding hang(std::vector<int> culprits, std::vector<std::string> sentences,
               std::vector<int> suspects = {}) const {
    sentences.push_back(word_on_numbers());
    const bool is_timed = !is_dump() && !is_known_hung();
    return make_hang(
        table_, std::move(culprits), paragraph(std::move(sentences)),
        {.waiting = waiting_,
         .suspects = std::move(suspects),
         .lasted = is_timed ? std::optional(static_cast<Nanoseconds>(looks_.seconds * 1e9)) : std::nullopt});
  }

  StallSearch cannot_tell(const std::string& why) const {
    return {.note = paragraph({stuck_text(), waiters_text(stuck_.size()), ras_.behind.evidence, why,
                               word_on_numbers(),
                               is_dump() ? "`py-spy dump --native` shows more kinds of wait." : ""})};
  }

  StallSearch moves() const {
    // Ranks that poll in a way that the patterns do not know seem to move.
    if (const auto still = [&](int rank) { return standings_.of(rank).is_sure; };
        !ras_.moves && (std::ranges::any_of(stuck_, still) || std::ranges::any_of(waiting_, still)))
      return cannot_tell(
          sentence(fmt::format("but {} may be going on, or only polling", ranks_text(moving_))));
    const std::string sign =
        ras_.moves ? "NCCL launched collectives"
                   : ranks_text(moving_) + (is_one(moving_) ? " was" : " were") + " seen to go on";
    return {.moves = true,
            .note = fmt::format("The job moves: {}{}.", sign, is_dump() ? "" : " within " + duration())};
  }

  StallSearch wait_for_workers() const {
    return {.note = paragraph(
                {describe(moving_, "is at work", "are at work"), waiters_text(moving_.size()), stuck_text(),
                 fmt::format("That may be a checkpoint or an evaluation; if it lasts through a look "
                             "of {}, it is a hang.",
                             time_text(kSureStall)),
                 word_on_numbers()})};
  }

  /// A rank that is stopped, gone or deaf to RAS holds up the job, or soon will.
  std::optional<Finding> blame_the_absent() const {
    const std::vector<int> stopped = standings_.ranks_that(Stance::kStopped);
    if (stopped.size() > 1 && stopped.size() == standings_.all().size() && unseen_.empty())
      return hang({}, {"Every rank is stopped, as when a job is suspended. SIGCONT lets them go on."});
    // At a job's end the ranks leave one by one.
    const bool may_be_ending =
        waiting_.empty() && (gone_.size() >= standings_.all().size() || options_.stopped);
    const std::vector<int> gone = may_be_ending ? std::vector<int>() : gone_;
    std::vector<int> culprits = stopped;
    extend(culprits, gone);
    std::vector<std::string> sentences;
    if (!stopped.empty()) {
      sentences.push_back(describe(stopped, "is stopped, by a signal or a debugger",
                                   "are stopped, by a signal or a debugger"));
    }
    if (!gone.empty())
      sentences.push_back(sentence(who(gone) + (is_one(gone) ? " has" : " have") + " no process"));
    if (culprits.empty() && moving_.empty() && !ras_.silent.ranks.empty()) {
      culprits = ras_.silent.ranks;
      sentences.push_back(ras_.silent.evidence);
    }
    if (culprits.empty()) return std::nullopt;
    sentences.push_back(waiters_text(culprits.size()));
    return hang(culprits, sentences);
  }

  /// Ranks may also wait in a library that the patterns do not know, or where only Python's frames were read.
  /// Ranks that stand together at a line of no known meaning are therefore not blamed beside one that is
  /// plainly stuck, nor when they are most of the job.
  void set_apart_likely_waiters() {
    const auto line_of = [&](int rank) {
      const inspect::StackId stack = standings_.of(rank).root.stack.value_or(0);
      const inspect::Frame& own = standings_.sites().frame(stack, standings_.sites().of(stack).own);
      return std::pair<std::string_view, int>(own.function, own.line);
    };
    std::map<std::pair<std::string_view, int>, std::size_t> crowds;
    for (const int rank : stuck_) ++crowds[line_of(rank)];
    std::vector<int> plain;
    std::vector<int> likely;
    for (const int rank : stuck_) {
      const Spot& spot = standings_.of(rank).root;
      const bool is_unknown = (spot.place == Place::kOwn || spot.place == Place::kTask) && !spot.holds_gil &&
                              spot.thread == standings_.of(rank).main.thread;
      const std::size_t crowd = crowds[line_of(rank)];
      // With nobody known to wait, busy ranks may simply be computing.
      const bool may_wait = !waiting_.empty() || (2 * crowd > standings_.all().size() && !spot.is_busy);
      (is_unknown && crowd > 1 && may_wait ? likely : plain).push_back(rank);
    }
    if (plain.empty()) return;
    stuck_ = plain;
    extend(waiting_, likely);
    std::ranges::sort(waiting_);
  }

  /// Whether the job surely made no step between two samples that happened to look alike.
  bool is_sure() const {
    const auto sure = [&](int rank) { return standings_.of(rank).is_sure; };
    return is_known_hung() || is_dump() || std::ranges::any_of(waiting_, sure) ||
           std::ranges::any_of(stuck_, sure) || (ras_.stands_still && !ras_.behind.evidence.empty());
  }

  StallSearch blame_the_stuck() {
    if (!is_sure()) return cannot_tell("But they all woke up meanwhile, and may have gone round unseen.");
    const auto is_behind = [&](int rank) { return std::ranges::binary_search(ras_.behind.ranks, rank); };
    const bool ras_agrees = std::ranges::any_of(stuck_, is_behind);
    const std::vector<int> others = ras_agrees ? those(stuck_, std::not_fn(is_behind)) : std::vector<int>();
    if (ras_agrees) stuck_ = those(stuck_, is_behind);
    if (is_dump() && !ras_agrees && stuck_.size() > waiting_.size())
      return cannot_tell("A job that moves looks like that at any one moment.");
    return {.hang = hang(
                stuck_,
                {stuck_text(), waiters_text(stuck_.size()), ras_agrees ? ras_.behind.evidence : "", caveat()},
                others)};
  }

  StallSearch with_only_waiters() {
    if (!is_sure()) return cannot_tell("But they all woke up meanwhile, and may have gone round unseen.");
    // RAS counts no sends and receives, so a rank that is behind and waits for a peer may be a victim.
    const auto may_be_victim = [&](int rank) {
      return standings_.all().contains(rank) && standings_.of(rank).stance == Stance::kWaits &&
             standings_.of(rank).root.place != Place::kGpu;
    };
    const std::vector<int>& behind = ras_.behind.ranks;
    if (ras_.stands_still && !behind.empty() && std::ranges::none_of(behind, may_be_victim))
      return {.hang = hang(behind, {ras_.behind.evidence, waiters_text(0), caveat()})};
    const auto has_left = [&](int rank) {
      const inspect::StackId stack = standings_.of(rank).root.stack.value_or(0);
      return contains_any(
          lowercase(standings_.sites().frame(stack, standings_.sites().of(stack).call).function),
          {"mpi_finalize"});
    };
    if (const std::vector<int> left = those(waiting_, has_left);
        !left.empty() && 2 * left.size() < waiting_.size() && !is_dump()) {
      waiting_ = those(waiting_, std::not_fn(has_left));
      return {.hang = hang(left, {describe(left, "has left the job early", "have left the job early"),
                                  waiters_text(left.size()), caveat()})};
    }
    if (is_dump()) return cannot_tell("A dump shows one moment, and not for how long they have waited.");

    std::vector<int> suspects = standings_.ranks_that(Stance::kUnread);
    extend(suspects, unseen_);
    std::string verdict = "Every rank waits, so the stacks single out none.";
    if (!suspects.empty()) {
      verdict =
          fmt::format("The culprit may be among {}, of which there are no stacks.", ranks_text(suspects));
    } else if (const auto groups = standings_.by_line(waiting_); groups.size() > 1) {
      verdict +=
          " Unless they differ by design, as a pipeline's stages do, the smaller groups have gone another "
          "way.";
      for (std::size_t at = 1; at < groups.size(); ++at) extend(suspects, groups[at]);
    } else {
      verdict += " Suspect the network, a device, or calls whose arguments differ.";
    }
    extend(suspects, behind);
    const std::string lead = is_known_hung() ? "" : fmt::format("No rank has moved{}.", for_how_long());
    return {.hang = hang({},
                         {lead, waiters_text(0), verdict, ras_.behind.evidence, ras_.silent.evidence,
                          ras_.failed.evidence, caveat()},
                         suspects)};
  }

  StallSearch without_waiters() const {
    const std::vector<int> unread = standings_.ranks_that(Stance::kUnread);
    const auto never_ran = [&](int rank) { return standings_.of(rank).root.motion == Motion::kNeverRan; };
    if (ras_.stands_still && !ras_.behind.ranks.empty())
      return {.hang = hang(ras_.behind.ranks, {ras_.behind.evidence, stuck_text(), caveat()})};
    if (!unread.empty()) {
      const std::vector<int> asleep = those(unread, never_ran);
      if (asleep.empty() || is_dump())
        return cannot_tell(fmt::format("Without stacks, {} may be waiting or at work.", ranks_text(unread)));
      const std::string text =
          sentence(fmt::format("the main thread of {} has not run{}", who(asleep), for_how_long()));
      if (standings_.all().size() == 1) return cannot_tell(text + " Without its stack, that may be meant.");
      if (asleep.size() + stuck_.size() < standings_.all().size() || options_.stopped)
        return cannot_tell(text + " Without stacks, the others may be waiting for it or at work.");
      return {.hang = hang({}, {text, stuck_text(), "Without stacks, a culprit cannot be told from a victim.",
                                caveat()})};
    }
    const auto is_blocked = [&](int rank) {
      const Standing& each = standings_.of(rank);
      const bool is_at_rest = each.root.place == Place::kSleep || each.root.place == Place::kIdle ||
                              each.root.place == Place::kSpare || each.root.place == Place::kTask;
      return each.root.motion == Motion::kNeverRan && (!is_at_rest || each.root.thread != each.main.thread);
    };
    if (stuck_.empty() || options_.stopped || !std::ranges::all_of(stuck_, is_blocked) || !unseen_.empty())
      return cannot_tell("No rank was seen to wait for another, so that may be meant.");
    return {.hang = hang(
                is_one(stuck_) ? stuck_ : std::vector<int>(),
                {stuck_text(),
                 is_one(stuck_) ? "" : "None waits for another, so suspect what they share, such as storage.",
                 caveat()})};
  }

  StallSearch by_ras_alone() const {
    const auto blame = [&](const RasBlame& culprits, const std::string& more) -> StallSearch {
      Finding finding = hang(culprits.ranks, {culprits.evidence, ras_.failed.evidence, more});
      finding.hosts = culprits.hosts;
      return {.hang = std::move(finding)};
    };
    if (looks_.ras.empty()) return {};
    if (!ras_.silent.evidence.empty()) return blame(ras_.silent, "");
    if (ras_.moves) return moves();
    const std::string ask_again =
        "A busy job shows such a gap too, so save a second report beside this one to be sure.";
    if (ras_.stands_still && !ras_.behind.evidence.empty())
      return blame(ras_.behind, "The counts are the same in the first report and the last.");
    if (!ras_.behind.ranks.empty() || !ras_.behind.hosts.empty()) return blame(ras_.behind, ask_again);
    if (!ras_.failed.evidence.empty()) return {.hang = hang({}, {ras_.failed.evidence}, ras_.failed.ranks)};
    if (!ras_.behind.evidence.empty()) return {.note = ras_.behind.evidence + " " + ask_again};
    return {.note =
                "RAS shows every rank answering and none behind, as it also does of a job that is stuck "
                "inside a collective."};
  }

  const EventTable& table_;
  const Looks& looks_;
  const Standings& standings_;
  const DiagnoseOptions& options_;
  RasView ras_ = view_of_ras(looks_);
  std::vector<int> moving_ = standings_.ranks_that(Stance::kMoves);
  std::vector<int> waiting_ = standings_.ranks_that(Stance::kWaits);
  std::vector<int> stuck_ = standings_.ranks_that(Stance::kStuck);
  std::vector<int> gone_;
  /// The ranks that may be alive and were not looked at.
  std::vector<int> unseen_;
};

}  // namespace

StallSearch find_stall(const EventTable& table, const Standings& standings, const DiagnoseOptions& options) {
  return StallFinder(table, standings, options).search();
}

}  // namespace paceline::trace
