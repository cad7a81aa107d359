#include "trace/analysis/straggler/pause_notes.h"

#include <fmt/format.h>

#include <map>
#include <numeric>

#include "base/text.h"
#include "base/units.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/straggler/lateness.h"

namespace paceline::trace {
namespace {

constexpr double kLeastShareToMention = 0.02;
constexpr double kLeastShareOfLonePause = 0.1;
/// Much shorter pauses have another cause, and would blur the count.
constexpr float kLeastShareOfUsual = 0.25F;

/// Some of the pauses of one series.
struct PauseGroup {
  const PausedSeries* series = nullptr;
  std::vector<Pause> pauses;
  Nanoseconds lost = 0;

  double share() const {
    return std::min(1.0, static_cast<double>(lost) / static_cast<double>(series->job_time));
  }

  /// How many pauses each rank has.
  std::map<int, std::size_t> counts() const {
    std::map<int, std::size_t> counts;
    for (const Pause& pause : pauses) {
      if (pause.member != Pause::kEveryone) ++counts[series->pace.members[pause.member].rank];
    }
    return counts;
  }

  std::vector<int> ranks() const {
    std::vector<int> ranks;
    for (const auto& [rank, count] : counts()) ranks.push_back(rank);
    if (!ranks.empty()) return ranks;
    for (const MemberPace& member : series->pace.members) ranks.push_back(member.rank);
    return ranks;
  }

  /// Half of the pauses' time is in ones of at least this length.
  float usual_length() const {
    std::vector<float> lengths(pauses.size());
    std::ranges::transform(pauses, lengths.begin(), &Pause::length);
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
std::optional<PauseGroup> widest_group(const std::vector<PausedSeries>& all, Select select, Accept accept) {
  const auto weight = [](const PauseGroup& group) {
    return std::pair(group.series->pace.members.size(), group.lost);
  };
  std::optional<PauseGroup> widest;
  for (const PausedSeries& series : all) {
    PauseGroup group{.series = &series};
    for (const Pause& pause : series.pauses) {
      if (select(series.pace, pause)) group.pauses.push_back(pause);
    }
    const float usual = group.usual_length();
    std::erase_if(group.pauses,
                  [&](const Pause& pause) { return pause.length < kLeastShareOfUsual * usual; });
    group.lost = time_lost_to(group.pauses);
    if (group.lost < kLeastCost || group.share() < kLeastShareToMention || !accept(group)) continue;
    // A busy machine's time slices come in turn and in rhythm too.
    if (group.usual_length() < 3 * longest_scheduling_delay(series.pace.noise)) continue;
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
  const SeriesPace& pace = group.series->pace;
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

std::vector<std::string> describe_pauses(const std::vector<PausedSeries>& all, const std::set<int>& slow) {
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
                                                  const std::vector<PausedSeries>& all) {
  const PausedSeries* where = nullptr;
  const MemberPace* worst = nullptr;
  for (const PausedSeries& series : all) {
    for (const MemberPace& member : series.pace.members) {
      if (worst != nullptr && member.last_by <= worst->last_by) continue;
      where = &series;
      worst = &member;
    }
  }
  if (worst == nullptr ||
      static_cast<double>(worst->last_by) < kLeastShareOfJob * static_cast<double>(where->job_time))
    return std::nullopt;
  return fmt::format(
      "The longest waits were for rank {}, last at {} of {} on {}, by {} in all. That does not stand out "
      "from the noise often enough to call it a straggler.",
      worst->rank, worst->times_last, count_of(where->pace.exchanges, "collective"),
      table.communicators[where->pace.series->communicator].name, time_text(worst->last_by));
}

}  // namespace paceline::trace
