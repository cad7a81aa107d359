#include "trace/analysis/straggler/pauses.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <numeric>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/straggler/lateness.h"

namespace paceline::trace {
namespace {

using enum Pause::Rhythm;

/// A pause exceeds the usual time by this share of it, and by this many spreads.
constexpr float kLeastShareOfRound = 0.5F;
constexpr float kLeastSpreads = 8;
/// A delay that comes more often than once in five steps is a part of the rank's pace.
constexpr std::uint32_t kLeastStepsApart = 5;
constexpr double kMostShareOfSteps = 0.22;
constexpr std::size_t kLeastForRhythm = 3;
/// So many even distances do not come about by chance, whatever the other members do.
constexpr std::size_t kSureRhythm = 6;
constexpr int kMostRhythms = 4;

/// A member's usual time is the first of these quantiles, and its spread is the distance to the second. Both
/// lie in the quicker half of the rounds, which holds no pauses even if every other round has one.
constexpr double kUsualQuantile = 0.4;
constexpr double kQuickQuantile = 0.1;

/// Adds the pauses in the rounds of one place.
void add_pauses(const SeriesPace& pace, const std::vector<std::uint32_t>& rounds,
                const std::vector<float>& typical, std::vector<Pause>& pauses) {
  std::vector<float> times(rounds.size());
  std::vector<float> usual_times;
  std::vector<float> spreads;
  for (std::size_t member = 0; member < pace.members.size(); ++member) {
    std::ranges::transform(rounds, times.begin(),
                           [&](std::uint32_t round) { return pace.own[round][member]; });
    usual_times.push_back(order_statistic(times, kUsualQuantile));
    spreads.push_back(usual_times.back() - order_statistic(times, kQuickQuantile));
  }
  const float least = std::max(kLeastSpreads * order_statistic(spreads, 0.5), 2 * pace.least_excess);
  const auto is_pause = [&](float length, float usual) {
    return length >= std::max(least, kLeastShareOfRound * usual);
  };

  std::ranges::transform(rounds, times.begin(), [&](std::uint32_t round) { return typical[round]; });
  const float usual_of_all = order_statistic(times, kUsualQuantile);
  for (const std::uint32_t round : rounds) {
    if (pace.rounds[round].is_long && is_pause(typical[round] - usual_of_all, usual_of_all))
      pauses.push_back({Pause::kEveryone, round, typical[round] - usual_of_all});
    for (std::uint32_t member = 0; member < pace.members.size(); ++member) {
      const float usual = std::max(usual_times[member], typical[round]);
      const float length = pace.own[round][member] - usual;
      if (is_pause(length, usual)) pauses.push_back({member, round, length});
    }
  }
}

/// Some of one member's pauses, in order.
using Selection = std::vector<Pause*>;

double length_of(const Selection& pauses) {
  double length = 0;
  for (const Pause* pause : pauses) length += pause->length;
  return length;
}

/// RhythmFinder marks the pauses that recur at even distances.
class RhythmFinder {
 public:
  explicit RhythmFinder(const SeriesPace& pace) : pace_(pace), rounds_at_(2 * std::size_t{pace.places}) {
    for (const Round& round : pace.rounds) ++rounds_at_[round.point()];
  }

  /// The longest pauses are looked at first, so that short ones between them do not hide their rhythm.
  void mark(std::span<Pause> of_member) const {
    Selection left = mapped(of_member, [](Pause& pause) { return &pause; });
    for (int turn = 0; turn < kMostRhythms && left.size() >= kLeastForRhythm; ++turn) {
      Selection longest = left;
      std::ranges::nth_element(longest, longest.begin() + kLeastForRhythm - 1, std::greater(),
                               &Pause::length);
      const float least = longest[kLeastForRhythm - 1]->length / 2;
      longest = those(left, [&](const Pause* pause) { return pause->length >= least; });

      const Selection regular = are_evenly_spaced(longest) ? longest : on_one_beat(longest);
      const bool is_found = !regular.empty() && are_occasional(regular);
      if (is_found) {
        for (Pause* pause : regular) pause->rhythm = kRegular;
      }
      std::erase_if(left, [&](const Pause* pause) {
        return is_found ? pause->rhythm == kRegular : pause->length >= least;
      });
    }
  }

  /// Whether the pauses spare most steps. A step may have many rounds, so each of its points is asked too.
  bool are_occasional(const Selection& pauses) const {
    const bool by_everyone = pauses.front()->member == Pause::kEveryone;
    std::map<std::uint32_t, std::size_t> counts;
    std::vector<std::uint32_t> distances;
    for (std::size_t at = 0; at < pauses.size(); ++at) {
      ++counts[pace_.rounds[pauses[at]->round].point()];
      if (at > 0) distances.push_back(pauses[at]->round - pauses[at - 1]->round);
    }
    if (!distances.empty() && lower_median(distances) < kLeastStepsApart) return false;
    return std::ranges::none_of(counts, [&](const auto& each) {
      const auto [point, count] = each;
      // A pause of everyone is what makes its round long, so the short rounds of its place are its like.
      const double rounds = rounds_at_[point] + (by_everyone ? rounds_at_[point - 1] : 0);
      return 3 * count >= 2 * pauses.size() && static_cast<double>(count - 1) > kMostShareOfSteps * rounds;
    });
  }

 private:
  std::uint32_t position_of(const Pause* pause) const { return pace_.rounds[pause->round].position; }

  std::vector<std::uint32_t> distances_in(const Selection& pauses, std::size_t stride) const {
    std::vector<std::uint32_t> distances;
    for (std::size_t at = stride; at < pauses.size(); ++at)
      distances.push_back(position_of(pauses[at]) - position_of(pauses[at - stride]));
    return distances;
  }

  /// A checkpoint that goes by the clock comes after nearly the same number of steps.
  bool are_evenly_spaced(const Selection& pauses) const {
    const std::vector<std::uint32_t> distances = distances_in(pauses, 1);
    const double usual = lower_median(distances);
    const auto is_usual = [&](double distance) { return std::abs(distance - usual) <= 0.2 * usual; };
    return 4 * std::ranges::count_if(distances, is_usual) >= 3 * std::ssize(distances);
  }

  /// The pauses that keep one exact beat through the whole series, among others that do not.
  Selection on_one_beat(const Selection& pauses) const {
    const double span = pace_.rounds.back().position - pace_.rounds.front().position;
    Selection best;
    for (std::size_t stride = 1; stride <= 4 && stride < pauses.size(); ++stride) {
      std::map<std::uint32_t, int> counts;
      for (const std::uint32_t distance : distances_in(pauses, stride)) ++counts[distance];
      const std::uint32_t period =
          std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
      std::map<std::uint32_t, Selection> beats;
      for (Pause* pause : pauses) beats[position_of(pause) % period].push_back(pause);
      for (const auto& [phase, beat] : beats) {
        const double needed = std::max<double>(kLeastForRhythm, 0.75 * span / period);
        if (static_cast<double>(beat.size()) >= needed && beat.size() > best.size()) best = beat;
      }
    }
    return 3 * length_of(best) >= length_of(pauses) ? best : Selection();
  }

  const SeriesPace& pace_;
  /// By point.
  std::vector<std::uint32_t> rounds_at_;
};

/// A garbage collector is regular too, but every member has one, and they do not keep time with each other.
void mark_turns(const std::vector<std::span<Pause>>& by_member, std::size_t members) {
  const auto is_regular = [](const Pause& pause) { return pause.rhythm != kIrregular; };
  const auto with_rhythm = static_cast<std::size_t>(std::ranges::count_if(
      by_member, [&](std::span<Pause> pauses) { return std::ranges::any_of(pauses, is_regular); }));
  for (const std::span<Pause> own : by_member) {
    std::set<std::uint32_t> rounds;
    std::vector<float> lengths;
    for (const Pause& pause : own) {
      if (!is_regular(pause)) continue;
      rounds.insert(pause.round);
      lengths.push_back(pause.length);
    }
    if (rounds.empty() || (rounds.size() >= kSureRhythm && 2 * with_rhythm < members)) continue;
    // A checkpoint is told from the member's own turns by being much longer.
    const float longest = order_statistic(lengths, 0.9);
    for (const float length : {order_statistic(lengths, 0.1), longest}) {
      const auto is_alike = [&](const Pause& pause) {
        return pause.length >= 0.4 * length && !rounds.contains(pause.round);
      };
      const auto alike =
          static_cast<std::size_t>(std::ranges::count_if(by_member, [&](std::span<Pause> other) {
            return other.data() != own.data() && std::ranges::any_of(other, is_alike);
          }));
      if (2 * alike < members - 1) break;
      for (Pause& pause : own) {
        if (is_regular(pause) && pause.length <= 2 * length) pause.rhythm = kInTurn;
      }
    }
  }
}

constexpr double kLeastShareToMention = 0.02;
constexpr double kLeastShareOfLonePause = 0.1;
/// Much shorter pauses have another cause, and would blur the count.
constexpr float kLeastShareOfUsual = 0.25F;

/// PauseGroup holds some of the pauses of one series.
struct PauseGroup {
  const SeriesPace* pace = nullptr;
  std::vector<Pause> pauses;
  Nanoseconds lost = 0;

  double share() const {
    return std::min(1.0, static_cast<double>(lost) / static_cast<double>(pace->job_time));
  }

  /// How many pauses each rank has.
  std::map<int, std::size_t> counts() const {
    std::map<int, std::size_t> counts;
    for (const Pause& pause : pauses) {
      if (pause.member != Pause::kEveryone) ++counts[pace->members[pause.member].rank];
    }
    return counts;
  }

  std::vector<int> ranks() const {
    const std::vector<int> paused = mapped(counts(), [](const auto& each) { return each.first; });
    return paused.empty() ? mapped(pace->members, &MemberPace::rank) : paused;
  }

  /// Half of the pauses' time is in ones of at least this length.
  float usual_length() const {
    std::vector<float> lengths = mapped(pauses, &Pause::length);
    std::ranges::sort(lengths);
    double left = std::reduce(lengths.begin(), lengths.end(), 0.0) / 2;
    for (const float length : lengths) {
      left -= length;
      if (left <= 0) return length;
    }
    return 0;
  }

  std::string length_text() const { return time_text(static_cast<Nanoseconds>(usual_length())); }

  std::string cost_text() const {
    return fmt::format("That cost {}, which is {} of the job's time.", time_text(lost),
                       format_percent(share()));
  }
};

/// A pause shows in every series that its rank is in, so only the widest series that has any is described.
template <typename Select, typename Accept>
std::optional<PauseGroup> widest_group(const std::vector<SeriesPace>& all, Select select, Accept accept) {
  const auto weight = [](const PauseGroup& group) {
    return std::pair(group.pace->members.size(), group.lost);
  };
  std::optional<PauseGroup> widest;
  for (const SeriesPace& pace : all) {
    PauseGroup group{.pace = &pace};
    group.pauses = those(pace.pauses, [&](const Pause& pause) { return select(pace, pause); });
    const float usual = group.usual_length();
    std::erase_if(group.pauses,
                  [&](const Pause& pause) { return pause.length < kLeastShareOfUsual * usual; });
    group.lost = time_lost_to(group.pauses);
    if (group.lost < kLeastCost || group.share() < kLeastShareToMention || !accept(group)) continue;
    // A busy machine's time slices come in turn and in rhythm too.
    if (group.usual_length() < 3 * longest_scheduling_delay(pace.noise)) continue;
    if (!widest || weight(group) > weight(*widest)) widest = std::move(group);
  }
  return widest;
}

bool is_of_one_rank(const PauseGroup& group) {
  return group.counts().size() == 1 && (group.pauses.size() > 1 || group.share() >= kLeastShareOfLonePause);
}

bool rotates(const PauseGroup& group) {
  const std::map<int, std::size_t> counts = group.counts();
  std::set<std::uint32_t> rounds;
  for (const Pause& pause : group.pauses) rounds.insert(pause.round);
  const auto holds_most = [&](const auto& each) { return 5 * each.second > 4 * group.pauses.size(); };
  return rounds.size() >= 3 && std::ranges::none_of(counts, holds_most);
}

std::string regular_text(const PauseGroup& group) {
  const SeriesPace& pace = *group.pace;
  std::set<std::uint32_t> rounds;
  std::vector<std::uint32_t> distances;
  for (const Pause& pause : group.pauses) rounds.insert(pause.round);
  for (auto round = rounds.begin(); std::next(round) != rounds.end(); ++round)
    distances.push_back(pace.rounds[*std::next(round)].position - pace.rounds[*round].position);
  const std::string rhythm =
      distances.empty() ? ""
                        : ", once in " + count_of(lower_median(distances),
                                                  pace.series->point_to_point ? "message" : "collective");
  return sentence(fmt::format("{} paused {} for about {}{}, as for a regular checkpoint or evaluation",
                              ranks_text(group.ranks()), count_of(std::ssize(rounds), "time"),
                              group.length_text(), rhythm)) +
         " " + group.cost_text();
}

}  // namespace

std::vector<Pause> find_pauses(const SeriesPace& pace) {
  const std::vector<float> typical = pace.own.typical();
  std::vector<std::vector<std::uint32_t>> by_place(pace.places);
  for (std::uint32_t round = 0; round < pace.rounds.size(); ++round)
    by_place[pace.rounds[round].place].push_back(round);
  std::vector<Pause> pauses;
  for (const std::vector<std::uint32_t>& rounds : by_place) add_pauses(pace, rounds, typical, pauses);
  std::ranges::sort(pauses, {}, [](const Pause& pause) { return std::pair(pause.member, pause.round); });

  const RhythmFinder rhythms(pace);
  std::vector<std::span<Pause>> by_member;
  auto first = pauses.begin();
  while (first != pauses.end() && first->member != Pause::kEveryone) {
    const auto last = std::ranges::upper_bound(pauses, first->member, {}, &Pause::member);
    rhythms.mark(by_member.emplace_back(first, last));
    first = last;
  }
  mark_turns(by_member, pace.members.size());

  // Long rounds that come in most steps are the step's heavy part, and no pauses.
  rhythms.mark({first, pauses.end()});
  Selection irregular;
  for (Pause& pause : std::span(first, pauses.end())) {
    if (pause.rhythm == kIrregular) irregular.push_back(&pause);
  }
  if (irregular.size() >= kLeastRepeats && !rhythms.are_occasional(irregular)) {
    std::erase_if(pauses, [](const Pause& pause) {
      return pause.member == Pause::kEveryone && pause.rhythm == kIrregular;
    });
  }
  return pauses;
}

RoundTimes without(const std::vector<Pause>& pauses, RoundTimes own) {
  if (pauses.empty()) return own;
  // A member's own usual time in place of a pause would count its luck in the other rounds twice. That is
  // worth it only where so many rounds have pauses that little else is left to compare.
  const bool are_everywhere = 5 * pauses.size() >= 2 * own.rounds() * own.members();
  const std::vector<float> typical = own.typical();
  for (const Pause& pause : pauses) {
    const std::span<float> times = own[pause.round];
    if (pause.member == Pause::kEveryone) {
      // The members' differences in such a round are those of their pauses.
      std::ranges::fill(times, typical[pause.round] - pause.length);
    } else {
      times[pause.member] = are_everywhere ? times[pause.member] - pause.length : typical[pause.round];
    }
  }
  return own;
}

Nanoseconds time_lost_to(const std::vector<Pause>& pauses) {
  // A member's pause is counted from the end of everyone's.
  std::map<std::pair<std::uint32_t, bool>, float> longest;
  for (const Pause& pause : pauses) {
    float& length = longest[{pause.round, pause.member == Pause::kEveryone}];
    length = std::max(length, pause.length);
  }
  double lost = 0;
  for (const auto& [round, length] : longest) lost += length;
  return static_cast<Nanoseconds>(lost);
}

std::vector<std::string> describe_pauses(const std::vector<SeriesPace>& all, const std::set<int>& slow) {
  std::vector<std::string> notes;
  for (const bool by_everyone : {false, true}) {
    const auto is_regular = [&](const SeriesPace&, const Pause& pause) {
      return pause.rhythm == Pause::Rhythm::kRegular && (pause.member == Pause::kEveryone) == by_everyone;
    };
    if (const auto group = widest_group(all, is_regular, [](const PauseGroup&) { return true; }))
      notes.push_back(regular_text(*group));
  }
  const auto is_turn = [&](const SeriesPace& pace, const Pause& pause) {
    return pause.member != Pause::kEveryone && pause.rhythm != Pause::Rhythm::kRegular &&
           !slow.contains(pace.members[pause.member].rank);
  };
  if (const auto group = widest_group(all, is_turn, is_of_one_rank)) {
    notes.push_back(
        sentence(fmt::format(
            "{} paused {} for about {}, as for a checkpoint, which is too seldom to call it a straggler",
            ranks_text(group->ranks()), count_of(std::ssize(group->pauses), "time"), group->length_text())) +
        " " + group->cost_text());
  }
  if (const auto group = widest_group(all, is_turn, rotates)) {
    notes.push_back(fmt::format(
        "Pauses rotate over {}, as those of garbage collection do: {} of about {}, and the others wait for "
        "each. {} If it is garbage collection, run it at the same step on all ranks.",
        ranks_text(group->ranks()), count_of(std::ssize(group->pauses), "pause"), group->length_text(),
        group->cost_text()));
  }
  return notes;
}

std::optional<std::string> describe_longest_waits(const EventTable& table,
                                                  const std::vector<SeriesPace>& all) {
  const SeriesPace* where = nullptr;
  const MemberPace* worst = nullptr;
  for (const SeriesPace& pace : all) {
    for (const MemberPace& member : pace.members) {
      if (worst != nullptr && member.last_by <= worst->last_by) continue;
      where = &pace;
      worst = &member;
    }
  }
  if (worst == nullptr ||
      static_cast<double>(worst->last_by) < kLeastShareOfJob * static_cast<double>(where->job_time))
    return std::nullopt;
  return fmt::format(
      "The longest waits were for rank {}, last at {} of {} on {}, by {} in all. That does not stand out "
      "from the noise often enough to call it a straggler.",
      worst->rank, worst->times_last, count_of(where->exchanges, "collective"),
      table.communicators[where->series->communicator].name, time_text(worst->last_by));
}

}  // namespace paceline::trace
