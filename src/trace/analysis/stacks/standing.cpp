#include "trace/analysis/stacks/standing.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/lists.h"
#include "base/text.h"
#include "trace/analysis/diagnosis/wording.h"

namespace paceline::trace {
namespace {

using inspect::ProcessLook;
using inspect::SeenStack;
using inspect::ThreadLook;

/// A thread that polls is seen outside its wait now and then.
constexpr double kNearlyAlways = 0.9;
constexpr double kBusyShareOfCore = 0.1;
/// A thread that waits for the GIL wakes 200 times a second, to ask for it.
constexpr double kGilWakeupsInSecond = 20;
constexpr std::size_t kMostLinesDescribed = 3;

bool is_stopped(const ThreadLook& thread) {
  return !thread.states.empty() && thread.states.find_first_not_of("Tt") == std::string::npos;
}

bool is_autograd(const ThreadLook& thread) { return thread.name.starts_with("pt_autograd"); }

/// RankJudge finds the standing of one rank.
class RankJudge {
 public:
  /// With `mains_communicate`, the job's ranks communicate in their main threads, so that another thread
  /// which does is only a heartbeat or the like.
  RankJudge(const Sites& sites, const std::vector<ProcessLook>& processes, double seconds,
            bool mains_communicate)
      : sites_(sites),
        processes_(processes),
        seconds_(seconds),
        mains_communicate_(mains_communicate),
        main_(spot_of(processes.front(), processes.front().threads.front())) {}

  const Spot& main() const { return main_; }

  Standing standing() const {
    Standing standing{.main = main_, .root = root()};
    const Spot& root = standing.root;
    standing.communicates = was_seen_waiting(*main_.thread) || was_seen_waiting(*root.thread);
    standing.stance = stance_of(root, standing.communicates);
    const bool spins =
        root.is_busy || is_among(root.thread->system_call, "nanosleep clock_nanosleep sched_yield");
    standing.is_sure = root.motion == Motion::kNeverRan ||
                       (standing.stance == Stance::kWaits && root.motion == Motion::kInPlace && spins);
    return standing;
  }

 private:
  bool is_dump() const { return seconds_ == 0; }

  Motion motion_of(const ThreadLook& thread) const {
    if (!is_dump() && thread.wakeups == 0 && thread.cpu_seconds == 0) return Motion::kNeverRan;
    const inspect::SeenStacks& stacks = chief_stacks(thread);
    if (stacks.seen.empty()) return Motion::kMoves;
    const inspect::StackId usual = stacks.seen.front().stack;
    const Site& site = sites_.of(usual);
    double on_path = 0;
    bool is_on_one_line = true;
    for (const SeenStack& each : stacks.seen) {
      if (sites_.of(each.stack).path_key == site.path_key) on_path += each.samples;
      is_on_one_line = is_on_one_line && sites_.of(each.stack).line_key == site.line_key;
    }
    if (on_path < kNearlyAlways * static_cast<double>(samples_in(stacks))) return Motion::kMoves;
    const std::size_t callers = sites_.size_of(usual) - (site.has_own ? site.own : site.call + 1);
    const bool kept_its_state = is_dump() || static_cast<std::size_t>(stacks.still_frames) >= callers;
    if (is_on_one_line && kept_its_state) return Motion::kInPlace;
    const bool is_native = thread.python.seen.empty();
    const bool is_called_anew = !is_dump() && static_cast<std::size_t>(stacks.still_frames) + 1 < callers;
    const bool advances =
        stacks.advancing_frame > 0 && static_cast<std::size_t>(stacks.advancing_frame) <= callers;
    // Native code that spins may count as it does so, and is told from work by its single line.
    const bool works = is_native && is_busy(thread) ? !is_on_one_line : advances;
    return is_called_anew || works ? Motion::kMoves : Motion::kCircling;
  }

  bool is_busy(const ThreadLook& thread) const {
    return thread.states.starts_with('R') || thread.cpu_seconds > kBusyShareOfCore * seconds_;
  }

  /// For a thread that stayed in one function and there only asked after a message, this is its stack when it
  /// did.
  std::optional<inspect::StackId> polling_stack(const ThreadLook& thread) const {
    const auto polls = [&](const SeenStack& each) { return sites_.of(each.stack).place == Place::kPoll; };
    const std::vector<SeenStack>& seen = chief_stacks(thread).seen;
    const auto in_first_function = [&](const SeenStack& each) {
      return sites_.of(each.stack).function_key == sites_.of(seen.front().stack).function_key;
    };
    if (was_seen_waiting(thread) || !std::ranges::all_of(seen, in_first_function)) return std::nullopt;
    if (const auto poll = std::ranges::find_if(seen, polls); poll != seen.end()) return poll->stack;
    return std::ranges::any_of(thread.native.seen, polls) ? std::optional(seen.front().stack) : std::nullopt;
  }

  Place place_of(const inspect::SeenStacks& stacks) const {
    return stacks.seen.empty() ? Place::kOwn : sites_.of(stacks.seen.front().stack).place;
  }

  Spot spot_of(const ProcessLook& process, const ThreadLook& thread) const {
    const inspect::SeenStacks& stacks = chief_stacks(thread);
    Spot spot{
        .process = &process,
        .thread = &thread,
        .stack = stacks.seen.empty() ? std::nullopt : std::optional(stacks.seen.front().stack),
        .place = std::min(place_of(thread.python), place_of(thread.native)),
        .motion = process.is_fleeting ? Motion::kMoves : motion_of(thread),
        .is_busy = is_busy(thread),
        .holds_gil = thread.gil_samples > 0 &&
                     thread.gil_samples >= kNearlyAlways * static_cast<double>(samples_in(thread.python))};
    if (const auto stack = process.is_fleeting ? std::nullopt : polling_stack(thread)) {
      spot.stack = stack;
      spot.place = Place::kPoll;
      spot.motion = std::min(spot.motion, Motion::kCircling);
    }
    return spot;
  }

  bool was_seen_waiting(const ThreadLook& thread) const {
    const auto waits = [&](const SeenStack& each) {
      return sites_.of(each.stack).place == Place::kPeers || sites_.of(each.stack).place == Place::kGpu;
    };
    return std::ranges::any_of(thread.python.seen, waits) || std::ranges::any_of(thread.native.seen, waits);
  }

  /// The threads that run the program's code. Those of NCCL, Gloo and MPI themselves wait all the time.
  std::vector<Spot> other_threads() const {
    const ProcessLook& process = processes_.front();
    const bool is_python = !main_.thread->python.seen.empty();
    std::vector<Spot> spots;
    for (const ThreadLook& thread : process.threads) {
      const auto& native = thread.native.seen;
      const bool runs_the_program = is_python ? !thread.python.seen.empty() || is_autograd(thread)
                                              : !native.empty() && sites_.of(native.front().stack).has_own;
      if (runs_the_program && &thread != main_.thread) spots.push_back(spot_of(process, thread));
    }
    return spots;
  }

  std::vector<Spot> helpers() const {
    std::vector<Spot> spots;
    for (const ProcessLook& process : processes_) {
      if (process.is_helper) spots.push_back(spot_of(process, process.threads.front()));
    }
    return those(spots, [](const Spot& each) { return !each.thread->python.seen.empty(); });
  }

  bool waits_for_gil() const {
    if (main_.place == Place::kGil) return true;
    if (is_communication(place_of(main_.thread->native)) || main_.thread->gil_samples > 0) return false;
    return is_dump() ? main_.place == Place::kOwn && !main_.is_busy
                     : static_cast<double>(main_.thread->wakeups) >= kGilWakeupsInSecond * seconds_;
  }

  /// One stuck worker holds up a loader, however well the others do.
  Spot loader_root() const {
    const std::vector<Spot> workers = those(helpers(), [&](const Spot& each) {
      return is_stopped(*each.thread) ||
             (each.stack && sites_.of(*each.stack).is_worker && each.place != Place::kSpare);
    });
    if (workers.empty()) return main_;
    return std::ranges::min(workers, {},
                            [](const Spot& each) { return std::pair(each.motion, each.is_busy); });
  }

  Spot root() const {
    if (!main_.stack || is_stopped(*main_.thread)) return main_;
    std::vector<Spot> others = other_threads();
    const auto first = [&](auto test) {
      const auto found = std::ranges::find_if(others, test);
      return found == others.end() ? std::nullopt : std::optional(*found);
    };
    if (const auto holder = first(std::mem_fn(&Spot::holds_gil)); holder && waits_for_gil()) return *holder;
    if (main_.place == Place::kLoader) return loader_root();
    if (!may_await_others()) return main_;
    const bool joins = main_.place == Place::kTask;
    const inspect::Frame& call = sites_.frame(*main_.stack, sites_.of(*main_.stack).call);
    if (joins && contains_any(call.function, {"backward"}))
      std::erase_if(others, [](const Spot& each) { return !is_autograd(*each.thread); });
    if (joins && contains_any(call.file, {"subprocess", "multiprocess"})) others = helpers();
    if (joins && contains_any(call.file, {"concurrent"})) extend(others, helpers());
    const auto waiter = first([](const Spot& each) { return is_communication(each.place); });
    if (waiter && (joins || !mains_communicate_)) return *waiter;
    // A thread that moves and is not busy may be a monitor, which goes on through any hang.
    if (const auto worker = first(
            [](const Spot& each) { return each.stack && each.motion == Motion::kMoves && each.is_busy; }))
      return *worker;
    std::erase_if(others, [&](const Spot& each) {
      return !each.stack || !sites_.of(*each.stack).has_own || each.place < Place::kLock;
    });
    if (!joins || others.empty()) return main_;
    return std::ranges::min(others, {}, [](const Spot& each) { return std::pair(each.motion, each.place); });
  }

  bool may_await_others() const {
    return main_.place == Place::kTask || main_.place == Place::kIdle || main_.place == Place::kSpare;
  }

  /// A child, such as a compiler or a pool's worker, may be doing what the rank waits for.
  bool has_busy_child() const {
    return may_await_others() && std::ranges::any_of(processes_, [&](const ProcessLook& process) {
             return process.is_helper && std::ranges::any_of(process.threads, [&](const ThreadLook& each) {
                      return is_busy(each);
                    });
           });
  }

  Stance stance_of(const Spot& root, bool communicates) const {
    if (main_.process->is_fleeting) return Stance::kEnded;
    if (is_stopped(*main_.thread)) return Stance::kStopped;
    if (!main_.stack) return Stance::kUnread;
    if (main_.motion == Motion::kMoves || root.motion == Motion::kMoves) return Stance::kMoves;
    const bool circles = root.motion == Motion::kCircling;
    if (is_communication(root.place))
      return circles && root.place != Place::kPoll ? Stance::kMoves : Stance::kWaits;
    const bool is_held_up = root.thread != main_.thread && root.holds_gil;
    if ((communicates || has_busy_child()) && !is_held_up) return Stance::kMoves;
    // A busy loop that lets go of the GIL is computing in a library, and one that keeps it is only spinning.
    const bool computes = circles && root.is_busy && !root.holds_gil && !root.thread->python.seen.empty();
    return computes ? Stance::kMoves : Stance::kStuck;
  }

  const Sites& sites_;
  const std::vector<ProcessLook>& processes_;
  double seconds_;
  bool mains_communicate_;
  Spot main_;
};

std::string deed_of(const Spot& spot) {
  if (spot.thread->states == "D") return "is blocked in the kernel, as on a disk or a driver,";
  if (spot.holds_gil) return "holds the GIL";
  if (spot.place == Place::kLock) return "waits for a lock";
  if (spot.place == Place::kLoader) return "waits for its data loader";
  if (spot.place == Place::kSleep) return "sleeps";
  return spot.is_busy ? "is busy" : "is";
}

}  // namespace

std::int64_t samples_in(const inspect::SeenStacks& stacks) {
  std::int64_t samples = 0;
  for (const SeenStack& each : stacks.seen) samples += each.samples;
  return samples;
}

Standings::Standings(const Looks& looks) : sites_(looks.stacks) {
  const bool mains_communicate = std::ranges::any_of(looks.ranks, [&](const auto& each) {
    const std::vector<ProcessLook>& moment = each.second.moment;
    return !moment.empty() && is_communication(RankJudge(sites_, moment, looks.seconds, false).main().place);
  });
  for (const auto& [number, rank] : looks.ranks) {
    if (!rank.moment.empty())
      standings_[number] = RankJudge(sites_, rank.moment, looks.seconds, mains_communicate).standing();
  }
}

std::vector<int> Standings::ranks_that(Stance stance) const {
  std::vector<int> ranks;
  for (const auto& [number, standing] : standings_) {
    if (standing.stance == stance) ranks.push_back(number);
  }
  return ranks;
}

std::vector<std::vector<int>> Standings::by_line(const std::vector<int>& ranks) const {
  std::map<std::uint64_t, std::vector<int>> by_key;
  for (const int rank : ranks) {
    if (const auto stack = of(rank).root.stack) by_key[sites_.of(*stack).line_key].push_back(rank);
  }
  std::vector<std::vector<int>> groups = mapped(by_key, [](auto& each) { return std::move(each.second); });
  std::ranges::sort(groups, {},
                    [](const auto& group) { return std::pair(-std::ssize(group), group.front()); });
  return groups;
}

std::string Standings::place_text(int rank, const std::string& who) const {
  const auto& [stance, main, root, communicates, is_sure] = of(rank);
  if (!root.stack || !main.stack) return "";
  const std::string subject = who.empty() ? "it" : who;
  if (stance == Stance::kEnded)
    return sentence(subject + " was mostly in " + sites_.function_text(*main.stack));
  if (is_communication(root.place)) return sentence(subject + " is in " + sites_.call_text(*root.stack));
  const std::string place = sites_.function_text(*root.stack);
  if (root.thread == main.thread)
    return sentence(
        fmt::format("{} {} in {}", subject, stance == Stance::kStopped ? "is" : deed_of(root), place));
  const auto part = [&](const std::string& name) {
    return who.empty() ? "its " + name : "the " + name + " of " + who;
  };
  if (main.place == Place::kLoader && root.process->is_helper) {
    return sentence(
        fmt::format("{} is {}in {}", part("data loader"), is_stopped(*root.thread) ? "stopped " : "", place));
  }
  std::string name = root.process->is_helper ? "helper process" : "other thread";
  if (who != "each") name += fmt::format(" {}", root.thread->id);
  return sentence(fmt::format("{} {} in {}, and the main thread waits for it in {}", part(name),
                              deed_of(root), place, sites_.function_text(*main.stack)));
}

std::string Standings::waiters_text(const std::vector<int>& ranks, bool are_the_rest) const {
  const std::vector<std::vector<int>> groups = by_line(ranks);
  std::vector<std::string> sentences;
  std::size_t left = ranks.size();
  for (const std::vector<int>& group : groups) {
    if (sentences.size() == kMostLinesDescribed) {
      sentences.push_back(fmt::format("{} more {} elsewhere.", left, left == 1 ? "waits" : "wait"));
      break;
    }
    const Spot& spot = of(group.front()).root;
    const bool are_all = are_the_rest && groups.size() == 1 && group.size() > 1;
    sentences.push_back(sentence(
        fmt::format("{} {}{} in {}", are_all ? fmt::format("the other {}", group.size()) : ranks_text(group),
                    group.size() == 1 ? "waits" : "wait", spot.place == Place::kGpu ? " for the GPU" : "",
                    sites_.call_text(spot.stack.value_or(0)))));
    left -= group.size();
  }
  return join(sentences, " ");
}

}  // namespace paceline::trace
