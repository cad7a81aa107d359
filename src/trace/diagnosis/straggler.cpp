#include "trace/diagnosis/straggler.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "trace/diagnosis/pace.h"
#include "trace/diagnosis/wording.h"

namespace paceline::trace {
namespace {

constexpr std::size_t kLeastRepeats = 4;
constexpr double kLeastShareOfJob = 0.05;
constexpr Nanoseconds kLeastCost = 25 * kMillisecond;
constexpr Nanoseconds kSeveralTimeSlices = 25 * kMillisecond;
/// The most GPUs in one common host, for traces that do not name hosts.
constexpr std::size_t kRanksOfOneHost = 8;
constexpr std::size_t kMostCulpritsDescribed = 3;

Nanoseconds sum_of(const std::vector<LateRound>& rounds) {
  return std::accumulate(rounds.begin(), rounds.end(), Nanoseconds{0},
                         [](Nanoseconds sum, const LateRound& each) { return sum + each.excess; });
}

/// Likely numbers of rounds in one step of the program: the small ones, and the distances between the rank's
/// worst rounds.
std::set<std::uint32_t> likely_periods(const std::vector<LateRound>& late) {
  std::set<std::uint32_t> periods = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  const Nanoseconds mean = sum_of(late) / std::ssize(late);
  std::vector<std::uint32_t> worst;
  for (const LateRound& each : late) {
    if (each.excess >= mean / 2) worst.push_back(each.round);
  }
  for (std::size_t stride = 1; stride <= 4 && stride < worst.size(); ++stride) {
    std::map<std::uint32_t, int> gaps;
    for (std::size_t at = stride; at < worst.size(); ++at) ++gaps[worst[at] - worst[at - stride]];
    periods.insert(std::ranges::max_element(gaps, {}, [](const auto& gap) { return gap.second; })->first);
  }
  return periods;
}

/// The excess in the rounds that are late at the same point of step after step. Chance delays do not repeat
/// so.
Nanoseconds repeating_excess(const MemberPace& member, const SeriesPace& pace) {
  const std::vector<LateRound>& late = member.late;
  struct Phase {
    std::size_t count = 0;
    std::size_t in_a_row = 0;
    std::uint32_t last = 0;
    Nanoseconds excess = 0;
  };
  // A scheduler's time slices can fall in step with a program for a while, so delays of their size must be
  // there nearly always.
  const double noise = static_cast<double>(pace.noise.value_or(kLatestTime)) / pace.rounds;
  const double beyond_scheduling = std::min(3 * noise, static_cast<double>(kSeveralTimeSlices));
  const double dwarfing = 8 * static_cast<double>(member.typical) / pace.rounds;
  Nanoseconds most = 0;
  for (const std::uint32_t period : likely_periods(late)) {
    std::vector<Phase> phases(period);
    for (const LateRound& each : late) {
      Phase& phase = phases[each.round % period];
      if (phase.count++ > 0 && each.round == phase.last + period) ++phase.in_a_row;
      phase.last = each.round;
      phase.excess += each.excess;
    }
    const double steps = static_cast<double>(pace.rounds) / period;
    Nanoseconds excess = 0;
    for (const Phase& phase : phases) {
      const auto count = static_cast<double>(phase.count);
      // The fewer the steps, the more of them must be late for it not to be chance.
      const double mean = static_cast<double>(phase.excess) / std::max(count, 1.0);
      const double needed =
          mean >= beyond_scheduling
              ? std::max(0.4 * steps, std::min(steps - 1, 8.0))
              : std::max(0.9 * steps, std::min((mean >= dwarfing ? 3.0 : 7.0) + period, 12.0));
      if (phase.count >= kLeastRepeats && count >= needed &&
          static_cast<double>(phase.in_a_row) >= 0.7 * (count - 1)) {
        excess += phase.excess;
      }
    }
    most = std::max(most, excess);
  }
  return most;
}

/// The excess of a rank that is late often but irregularly, where that dwarfs the machine's noise and what
/// its peers show. Its few worst rounds are left out, since any rank may write a checkpoint.
Nanoseconds irregular_excess(std::vector<LateRound> late, const SeriesPace& pace, Nanoseconds peers_excess) {
  if (!pace.noise || late.size() < 3 * kLeastRepeats) return 0;
  std::ranges::sort(late, std::greater(), &LateRound::excess);
  late.erase(late.begin(), late.begin() + kLeastRepeats + 1);
  const Nanoseconds excess = sum_of(late);
  return excess / 10 > *pace.noise + peers_excess ? excess : 0;
}

/// From a rank's first operation to its last, set-up aside.
Nanoseconds active_time(const EventTable& table, const Rank& rank) {
  Nanoseconds first = kLatestTime;
  Nanoseconds last = 0;
  for (const Operation& operation : rank.operations) {
    const OperationKind kind = table.kind_of(operation);
    if (kind == OperationKind::kSetup || kind == OperationKind::kFinalize ||
        operation.state != State::kCompleted)
      continue;
    first = std::min(first, operation.begin);
    last = std::max(last, operation.end);
  }
  return std::max<Nanoseconds>(last - first, 1);
}

template <typename Number>
Number lower_median(std::vector<Number> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// A rank that is slow among the members of one series.
struct Slowness {
  const SeriesPace* pace;
  const MemberPace* member;
  Nanoseconds cost;
  double share;
};

class StragglerFinder {
 public:
  StragglerFinder(const EventTable& table, const Matching& matching) : table_(table) {
    const OwnTimes own_times = measure_own_times(table);
    std::set<int> in_collectives;
    for (const Series& series : matching.series()) {
      if (series.point_to_point) continue;
      paces_.push_back(measure_pace(table, matching, series, own_times));
      if (paces_.back().rounds < kLeastRepeats) continue;
      for (const MemberPace& member : paces_.back().members) in_collectives.insert(member.rank);
    }
    // The two ends of a message often have different work, so they are compared only for want of better.
    for (const Series& series : matching.series()) {
      if (series.point_to_point && in_collectives.size() < table.ranks.size()) {
        paces_.push_back(measure_pace(table, matching, series, own_times));
        const auto is_covered = [&](const MemberPace& member) {
          return in_collectives.contains(member.rank);
        };
        if (std::ranges::any_of(paces_.back().members, is_covered)) paces_.pop_back();
      }
    }
    for (const auto& [number, rank] : table.ranks) active_times_[number] = active_time(table, rank);
    for (const SeriesPace& pace : paces_) judge(pace);
  }

  std::optional<Finding> find(std::vector<std::string>& notes) const {
    std::vector<Slowness> culprits;
    std::vector<int> overloaded;
    const std::set<int> in_heavy_groups = ranks_with_a_heavier_role();
    for (const auto& [rank, all] : slownesses_) {
      if (in_heavy_groups.contains(rank) || 2 * slownesses_.size() > table_.ranks.size()) {
        overloaded.push_back(rank);
      } else {
        culprits.push_back(std::ranges::max(all, {}, &Slowness::cost));
      }
    }
    if (!overloaded.empty()) {
      notes.push_back(sentence(ranks_text(overloaded) +
                               " keep the others waiting, but are all as slow as each other, "
                               "which points to unevenly shared work rather than to a fault"));
    }
    if (!culprits.empty()) return blame(std::move(culprits));
    if (overloaded.empty()) note_last_arrivals(notes);
    return std::nullopt;
  }

 private:
  double share_of(const MemberPace& member) const {
    return static_cast<double>(member.own - member.typical) /
           static_cast<double>(active_times_.at(member.rank));
  }

  void judge(const SeriesPace& pace) {
    if (pace.rounds < kLeastRepeats) return;
    std::vector<Nanoseconds> excesses;
    excesses.reserve(pace.members.size());
    for (const MemberPace& member : pace.members) excesses.push_back(sum_of(member.late));
    const Nanoseconds peers_excess = lower_median(std::move(excesses));
    for (const MemberPace& member : pace.members) {
      double& worst = worst_shares_[member.rank];
      worst = std::max(worst, share_of(member));
      const auto active = static_cast<double>(active_times_.at(member.rank));
      const auto least = std::max(kLeastCost, static_cast<Nanoseconds>(kLeastShareOfJob * active));
      // What it gains in other rounds, or what nobody had to wait for, costs nothing.
      const Nanoseconds cost = std::min(member.own - member.typical, pace.most_blocked);
      if (cost < least || member.late.size() < kLeastRepeats) continue;
      if (repeating_excess(member, pace) >= least ||
          irregular_excess(member.late, pace, peers_excess) >= least) {
        slownesses_[member.rank].push_back(
            {&pace, &member, cost, std::min(static_cast<double>(cost) / active, 1.0)});
      }
    }
  }

  /// Suspects that are no slower than their closest peers, such as a pipeline's heaviest stage. When those
  /// peers are just the ranks of one host, that host is the fault.
  std::set<int> ranks_with_a_heavier_role() const {
    std::map<int, std::vector<const SeriesPace*>> company_of;
    for (const SeriesPace& pace : paces_) {
      if (pace.rounds < kLeastRepeats || pace.series->point_to_point) continue;
      std::vector<double> shares;
      shares.reserve(pace.members.size());
      for (const MemberPace& member : pace.members) shares.push_back(worst_shares_.at(member.rank));
      const double common = lower_median(std::move(shares));
      for (const MemberPace& member : pace.members) {
        const auto own = slownesses_.find(member.rank);
        if (own == slownesses_.end()) continue;
        if (2 * common >= std::ranges::min(own->second, {}, &Slowness::share).share &&
            2 * common >= kLeastShareOfJob) {
          company_of[member.rank].push_back(&pace);
        }
      }
    }
    std::set<int> heavy;
    for (const auto& [rank, company] : company_of) {
      const bool slow_even_there = std::ranges::any_of(slownesses_.at(rank), [&](const Slowness& each) {
        return std::ranges::count(company, each.pace) > 0;
      });
      if (!slow_even_there &&
          !std::ranges::all_of(company, [&](auto* pace) { return is_one_host_of_many(*pace); })) {
        heavy.insert(rank);
      }
    }
    return heavy;
  }

  bool is_one_host_of_many(const SeriesPace& pace) const {
    const std::string& host = table_.ranks.at(pace.members.front().rank).host;
    if (host.empty())
      return pace.members.size() <= kRanksOfOneHost && 2 * pace.members.size() < table_.ranks.size();
    return std::ranges::all_of(
               pace.members,
               [&](const MemberPace& each) { return table_.ranks.at(each.rank).host == host; }) &&
           std::ranges::any_of(table_.ranks, [&](const auto& each) { return each.second.host != host; });
  }

  std::string evidence_of(const Slowness& slowness) const {
    const auto& [pace, member, cost, share] = slowness;
    const std::string& communicator = table_.communicators[pace->series->communicator].name;
    return sentence(fmt::format("{} was late for {} of {} {} on {}", rank_text(table_, member->rank),
                                member->late.size(), pace->rounds,
                                pace->series->point_to_point ? "messages" : "collectives", communicator)) +
           fmt::format(
               " Between them it spent {} outside communication, where its peers spent {}. They waited {} "
               "for "
               "it, which is {} of the job's time and not part of any transfer.",
               time_text(member->own), time_text(member->typical), time_text(cost), format_percent(share));
  }

  Finding blame(std::vector<Slowness> culprits) const {
    std::ranges::stable_sort(culprits, std::greater(), &Slowness::cost);
    std::vector<int> ranks;
    std::vector<std::string> evidence;
    for (const Slowness& culprit : culprits) {
      ranks.push_back(culprit.member->rank);
      if (evidence.size() < kMostCulpritsDescribed) evidence.push_back(evidence_of(culprit));
    }
    if (ranks.size() > evidence.size()) {
      evidence.push_back(
          fmt::format("Also slow: {}.", ranks_text({ranks.begin() + std::ssize(evidence), ranks.end()})));
    }
    Finding finding = make_finding(table_, FindingKind::kStraggler, ranks, join(evidence, " "));
    finding.details.set("lost_seconds", to_seconds(culprits.front().cost));
    finding.details.set("lost_share", culprits.front().share);
    return finding;
  }

  void note_last_arrivals(std::vector<std::string>& notes) const {
    const SeriesPace* where = nullptr;
    const MemberPace* worst = nullptr;
    for (const SeriesPace& pace : paces_) {
      for (const MemberPace& member : pace.members) {
        if (worst != nullptr && member.last_by <= worst->last_by) continue;
        where = &pace;
        worst = &member;
      }
    }
    if (worst == nullptr) {
      const auto enqueues = [](const auto& each) {
        return std::ranges::any_of(each.second.operations,
                                   [](const Operation& op) { return op.timing == Timing::kEnqueue; });
      };
      if (std::ranges::any_of(table_.ranks, enqueues)) {
        notes.emplace_back(
            "Stragglers were not looked for: the trace has the times of queueing, and not the device's.");
      }
    } else if (static_cast<double>(worst->last_by) >=
               kLeastShareOfJob * static_cast<double>(active_times_.at(worst->rank))) {
      notes.push_back(
          fmt::format("The longest waits were for rank {}, last at {} of {} on {}, by {} in all. That does "
                      "not stand out from the "
                      "noise often enough to call it a straggler.",
                      worst->rank, worst->times_last, count_of(where->rounds + 1, "collective"),
                      table_.communicators[where->series->communicator].name, time_text(worst->last_by)));
    }
  }

  const EventTable& table_;
  std::vector<SeriesPace> paces_;
  /// These are by rank.
  std::map<int, Nanoseconds> active_times_;
  std::map<int, double> worst_shares_;
  std::map<int, std::vector<Slowness>> slownesses_;
};

}  // namespace

std::optional<Finding> find_stragglers(const EventTable& table, const Matching& matching,
                                       std::vector<std::string>& notes) {
  return StragglerFinder(table, matching).find(notes);
}

}  // namespace paceline::trace
