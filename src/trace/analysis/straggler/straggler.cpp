#include "trace/analysis/straggler/straggler.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/straggler/lateness.h"
#include "trace/analysis/straggler/pauses.h"

namespace paceline::trace {
namespace {

/// The most often that chance alone may name a rank of a job whose ranks are alike. A job with pauses is
/// looked at twice, with them and without, which makes 1%.
constexpr double kErrorRate = 0.005;
/// A note on uneven work blames nobody, so its ranks need no correction for their number.
constexpr double kErrorRateOfNotes = 0.01;
constexpr double kMostUntimedShare = 0.1;
constexpr double kLeastComparedShare = 0.5;
/// The most GPUs in one common host, for traces that do not name hosts.
constexpr std::size_t kRanksOfOneHost = 8;
constexpr std::size_t kMostStragglersDescribed = 3;

/// Slowness is a rank that is slow among the members of one series.
struct Slowness {
  int rank;
  const SeriesPace* pace;
  Lateness lateness;
  Nanoseconds cost;
  double share;
  bool is_beyond_chance;
};

/// StragglerFinder judges every series, and names the ranks that are slow beyond chance.
class StragglerFinder {
 public:
  StragglerFinder(const EventTable& table, const Matching& matching)
      : table_(table), own_times_(measure_own_times(table)) {
    for (const Series& series : matching.series()) {
      if (!series.point_to_point) add(measure_pace(table, matching, series, own_times_));
    }
    // The two ends of a message often have different work, so they are compared only for want of better.
    const std::map<int, int> in_collectives = series_of_rank_;
    const auto is_covered = [&](const MemberPace& member) { return in_collectives.contains(member.rank); };
    for (const Series& series : matching.series()) {
      if (!series.point_to_point || in_collectives.size() == table.ranks.size()) continue;
      SeriesPace pace = measure_pace(table, matching, series, own_times_);
      if (std::ranges::none_of(pace.members, is_covered)) add(std::move(pace));
    }
    for (SeriesPace& pace : series_) judge(pace);
  }

  StragglerSearch find() const {
    std::vector<Slowness> culprits;
    std::vector<int> overloaded;
    std::set<int> slow;
    const std::set<int> in_heavy_groups = ranks_with_a_heavier_role();
    for (const auto& [rank, all] : slownesses_) {
      // The widest series tells best what the whole job lost.
      const Slowness& worst = *std::ranges::max_element(all, {}, [](const Slowness& each) {
        return std::tuple(each.is_beyond_chance, each.pace->members.size(), each.cost);
      });
      if (in_heavy_groups.contains(rank) || 2 * slownesses_.size() > table_.ranks.size()) {
        overloaded.push_back(rank);
      } else if (worst.is_beyond_chance) {
        culprits.push_back(worst);
      } else {
        continue;
      }
      slow.insert(rank);
    }
    StragglerSearch search{.notes = describe_pauses(series_, slow)};
    if (!overloaded.empty()) {
      search.notes.push_back(sentence(ranks_text(overloaded) +
                                      " keep the others waiting, but are all as slow as each other, "
                                      "which points to unevenly shared work rather than to a fault"));
    }
    if (!culprits.empty()) {
      search.straggler = blame(std::move(culprits));
      return search;
    }
    search.why_unmeasured = why_unmeasured(slow);
    if (search.notes.empty()) {
      if (auto waits = describe_longest_waits(table_, series_)) search.notes.push_back(std::move(*waits));
    }
    return search;
  }

 private:
  const OwnTime& time_of(int rank) const { return own_times_[static_cast<std::size_t>(rank)]; }

  void add(SeriesPace pace) {
    if (pace.rounds.empty()) return;
    for (const MemberPace& member : pace.members) {
      pace.job_time = std::min(pace.job_time, time_of(member.rank).active);
      if (pace.rounds.size() >= kLeastRepeats) ++series_of_rank_[member.rank];
    }
    series_.push_back(std::move(pace));
  }

  /// Bonferroni's correction shares the error rate out among the ranks, and each rank's among its series.
  bool is_beyond_chance(int rank, double chance) const {
    return chance * static_cast<double>(series_of_rank_.size()) * series_of_rank_.at(rank) <= kErrorRate;
  }

  void judge(SeriesPace& pace) {
    if (pace.rounds.size() < kLeastRepeats) return;
    pace.pauses = find_pauses(pace);
    const auto with_rhythm = [&](Pause::Rhythm rhythm) {
      return those(pace.pauses, [&](const Pause& pause) {
        return pause.rhythm == rhythm && pause.member != Pause::kEveryone;
      });
    };
    // Irregular pauses may be a rank's slowness, or may hide another's, so the series is judged both ways.
    const std::vector<Pause> checkpoints = with_rhythm(Pause::Rhythm::kRegular);
    judge_without(pace, checkpoints, with_rhythm(Pause::Rhythm::kInTurn));
    if (pace.pauses.size() > checkpoints.size()) judge_without(pace, pace.pauses, {});

    if (static_cast<double>(pace.span) < kLeastComparedShare * static_cast<double>(pace.job_time)) return;
    const double chance = least_chance(pace);
    for (const MemberPace& member : pace.members) {
      if (is_beyond_chance(member.rank, chance)) compared_.insert(member.rank);
    }
  }

  void judge_without(const SeriesPace& pace, const std::vector<Pause>& pauses,
                     const std::vector<Pause>& excused) {
    const auto job_time = static_cast<double>(pace.job_time);
    const Nanoseconds least = std::max(
        kLeastCost, static_cast<Nanoseconds>(kLeastShareOfJob *
                                             static_cast<double>(pace.job_time - time_lost_to(pauses))));
    const std::vector<Lateness> all = measure_lateness(pace, without(pauses, pace.own), excused, least);
    for (std::size_t at = 0; at < all.size(); ++at) {
      const int rank = pace.members[at].rank;
      const Nanoseconds excess = all[at].own - all[at].typical;
      double& worst = worst_shares_[rank];
      worst = std::max(worst, static_cast<double>(excess) / job_time);
      if (is_beyond_chance(rank, all[at].chance_if_quiet)) late_unless_noise_.insert(rank);
      if (all[at].chance > kErrorRateOfNotes) continue;
      const Nanoseconds cost = std::min(excess, pace.most_blocked);
      slownesses_[rank].push_back({rank, &pace, all[at], cost,
                                   std::min(static_cast<double>(cost) / job_time, 1.0),
                                   is_beyond_chance(rank, all[at].chance)});
    }
  }

  /// Suspects that are no slower than their closest peers, such as a pipeline's heaviest stage. When those
  /// peers are just the ranks of one host, that host is the fault.
  std::set<int> ranks_with_a_heavier_role() const {
    std::map<int, std::vector<const SeriesPace*>> company_of;
    for (const SeriesPace& pace : series_) {
      if (pace.rounds.size() < kLeastRepeats || pace.series->point_to_point) continue;
      const auto worst_share = [&](const MemberPace& member) { return worst_shares_.at(member.rank); };
      const double common = lower_median(mapped(pace.members, worst_share));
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
        return each.is_beyond_chance && std::ranges::count(company, each.pace) > 0;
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
    const SeriesPace& pace = *slowness.pace;
    const Lateness& lateness = slowness.lateness;
    return sentence(fmt::format("{} was late for {} of {} {} on {}, and a typical peer for {}",
                                rank_text(table_, slowness.rank), lateness.late_rounds, pace.exchanges,
                                pace.series->point_to_point ? "messages" : "collectives",
                                table_.communicators[pace.series->communicator].name,
                                lateness.late_rounds_of_peer)) +
           fmt::format(
               " Between them it spent {} outside communication, where its peers spent {}. They waited {} "
               "for it, which is {} of the job's time and not part of any transfer.",
               time_text(lateness.own), time_text(lateness.typical), time_text(slowness.cost),
               format_percent(slowness.share));
  }

  Finding blame(std::vector<Slowness> culprits) const {
    std::ranges::stable_sort(culprits, std::greater(), &Slowness::cost);
    std::vector<int> ranks;
    std::vector<std::string> evidence;
    for (const Slowness& culprit : culprits) {
      ranks.push_back(culprit.rank);
      if (evidence.size() < kMostStragglersDescribed) evidence.push_back(evidence_of(culprit));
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

  /// The slowness of the `explained` ranks has been put down to their work.
  std::string why_unmeasured(const std::set<int>& explained) const {
    if (table_.world_size < 2)
      return "Stragglers were not looked for: a single rank has no peers to compare with.";

    std::vector<int> untimed;
    std::vector<int> uncompared;
    double untimed_share = 0;
    for (const auto& [rank, record] : table_.ranks) {
      if (time_of(rank).untimed_share > kMostUntimedShare) {
        untimed.push_back(rank);
        untimed_share = std::max(untimed_share, time_of(rank).untimed_share);
      } else if (!compared_.contains(rank)) {
        uncompared.push_back(rank);
      }
    }
    const auto has = [&](Timing timing) {
      return std::ranges::any_of(table_.ranks, [&](const auto& each) {
        return std::ranges::any_of(each.second.operations,
                                   [&](const Operation& one) { return one.timing == timing; });
      });
    };
    if (series_.empty() && has(Timing::kEnqueue) && !has(Timing::kDevice))
      return "Stragglers were not looked for: the trace has the times of queueing, and not the device's.";
    if (!untimed.empty()) {
      return fmt::format(
          "A straggler could have gone unseen: for up to {} of the work of {} the device's times are "
          "missing, so waiting cannot be told from working there.",
          format_percent(std::min(untimed_share, 1.0)), ranks_text(untimed));
    }
    if (!uncompared.empty()) {
      return fmt::format(
          "A straggler could have gone unseen: too few steps of {} were timed beside a peer's to tell a slow "
          "rank from chance.",
          ranks_text(uncompared));
    }
    std::vector<int> amid_noise;
    std::ranges::set_difference(late_unless_noise_, explained, std::back_inserter(amid_noise));
    if (!amid_noise.empty()) {
      return fmt::format(
          "A straggler could have gone unseen: the delays of {} are beyond chance, but no longer than a busy "
          "machine can cause.",
          ranks_text(amid_noise));
    }
    return "";
  }

  const EventTable& table_;
  const OwnTimes own_times_;
  std::vector<SeriesPace> series_;
  /// The ranks that some series would have shown to be slow.
  std::set<int> compared_;
  /// The ranks that would be slow if the machine were known to be quiet.
  std::set<int> late_unless_noise_;
  /// These are by rank.
  std::map<int, int> series_of_rank_;

  std::map<int, double> worst_shares_;
  std::map<int, std::vector<Slowness>> slownesses_;
};

}  // namespace

StragglerSearch find_stragglers(const EventTable& table, const Matching& matching) {
  return StragglerFinder(table, matching).find();
}

}  // namespace paceline::trace
