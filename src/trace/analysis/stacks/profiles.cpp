#include "trace/analysis/stacks/profiles.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/analysis/diagnosis/final_state.h"
#include "trace/analysis/diagnosis/wording.h"
#include "trace/analysis/stacks/standing.h"

namespace paceline::trace {
namespace {

/// An excess must be this much of a rank's time, and so many standard errors.
constexpr double kLeastExcessShare = 0.03;
constexpr double kLeastExcessErrors = 3;
/// Where a finding rests on the excess, it must be larger.
constexpr double kLeastStragglerExcess = 0.1;
constexpr std::size_t kFewestGlooCollectives = 20;
constexpr Nanoseconds kLeastGlooLateness = kMillisecond / 2;

/// TimeShares counts profiles' samples by the program's own function.
class TimeShares {
 public:
  /// A Function's waits for a loader or a task count apart, since DDP waits for its peers inside `backward`.
  using Function = std::tuple<std::string_view, std::string, Place>;
  struct Share {
    double samples = 0;
    inspect::SeenStack chief;
  };

  void add(const inspect::ProcessLook& process, const Sites& sites) {
    for (const inspect::SeenStack& seen : chief_stacks(process.threads.front()).seen) {
      total_ += seen.samples;
      const Site& site = sites.of(seen.stack);
      if (is_communication(site.place) || site.place == Place::kSpare) continue;
      const inspect::Frame& frame = sites.frame(seen.stack, site.own);
      const bool counts_apart = site.place == Place::kLoader || site.place == Place::kTask;
      Share& share =
          shares_[{frame.function, fs::path(frame.file).filename(), counts_apart ? site.place : Place::kOwn}];
      share.samples += seen.samples;
      if (seen.samples > share.chief.samples) share.chief = seen;
    }
  }

  double total() const { return total_; }
  const std::map<Function, Share>& all() const { return shares_; }
  double fraction(const Function& function) const {
    const auto found = shares_.find(function);
    return found == shares_.end() ? 0 : found->second.samples / total_;
  }

 private:
  std::map<Function, Share> shares_;
  double total_ = 0;
};

std::optional<inspect::StackId> usual_loader_stack(const RankLook& rank, const Sites& sites) {
  TimeShares workers;
  for (const inspect::ProcessLook& process : rank.profile) {
    const auto& seen = process.threads.front().python.seen;
    if (process.is_helper && !seen.empty() && sites.of(seen.front().stack).is_worker)
      workers.add(process, sites);
  }
  const auto most =
      std::ranges::max_element(workers.all(), {}, [](const auto& each) { return each.second.samples; });
  return most == workers.all().end() ? std::nullopt : std::optional(most->second.chief.stack);
}

/// LateRank is a rank that came to at least a quarter of a group's collectives `lateness` after all the
/// others. A checkpoint at every fifth step so does not count.
struct LateRank {
  int rank = 0;
  Nanoseconds lateness = 0;
  Nanoseconds span = 0;
};

std::optional<LateRank> late_rank_in(const EventTable& table, const Matching& matching,
                                     const Series& series) {
  std::map<int, std::vector<Nanoseconds>> lateness;
  std::vector<Nanoseconds> times;
  matching.for_each(series, [&](Exchange exchange) {
    const Operation& operation = *exchange.front().operation;
    if (exchange.size() != series.width || !is_gloo(table, operation) ||
        !is_synchronising(table.kind_of(operation)))
      return;
    auto arrivals =
        mapped(exchange, [](const Part& part) { return std::pair(part.operation->begin, part.rank); });
    std::ranges::partial_sort(arrivals, arrivals.begin() + 2, std::greater());
    lateness[arrivals[0].second].push_back(arrivals[0].first - arrivals[1].first);
    times.push_back(arrivals[0].first);
  });
  if (times.size() < kFewestGlooCollectives) return std::nullopt;
  const std::size_t quarter = times.size() / 4;
  std::vector<LateRank> late = {{}, {}};
  for (auto& [rank, delays] : lateness) {
    std::ranges::sort(delays, std::greater());
    if (delays.size() > quarter) late.push_back({rank, delays[quarter], times.back() - times.front()});
  }
  std::ranges::sort(late, std::greater(), &LateRank::lateness);
  if (late[0].lateness < std::max(kLeastGlooLateness, 3 * late[1].lateness)) return std::nullopt;
  // The delays that were counted must themselves be a fair part of the job's time.
  const double counted = to_seconds(late[0].lateness) * static_cast<double>(quarter);
  return counted >= kLeastStragglerExcess / 4 * to_seconds(late[0].span) ? std::optional(late[0])
                                                                         : std::nullopt;
}

}  // namespace

std::optional<ExtraTime> extra_time_of(int rank, const std::vector<int>& slow, const Looks& looks,
                                       const Sites& sites) {
  TimeShares own;
  TimeShares peers;
  for (const auto& [number, seen] : looks.ranks) {
    if (!seen.profile.empty() && (number == rank || !std::ranges::binary_search(slow, number)))
      (number == rank ? own : peers).add(seen.profile.front(), sites);
  }
  if (own.all().empty() || peers.total() == 0) return std::nullopt;
  const auto excess = [&](const auto& each) { return own.fraction(each.first) - peers.fraction(each.first); };
  const auto most = std::ranges::max_element(own.all(), {}, excess);
  const double theirs = peers.fraction(most->first);
  const double pooled = (most->second.samples + theirs * peers.total()) / (own.total() + peers.total());
  const double error = std::sqrt(pooled * (1 - pooled) * (1 / own.total() + 1 / peers.total()));
  if (excess(*most) < std::max(kLeastExcessShare, kLeastExcessErrors * error)) return std::nullopt;

  ExtraTime extra{most->second.chief.stack, excess(*most)};
  std::string place = sites.function_text(extra.stack);
  if (sites.of(extra.stack).place == Place::kLoader) {
    place = "waiting for its data loader in " + place;
    if (const auto worker = usual_loader_stack(looks.ranks.at(rank), sites)) {
      extra.stack = *worker;
      place = "waiting for its data loader, which is mostly in " + sites.function_text(*worker);
    }
  }
  extra.text =
      fmt::format("The extra time of rank {} goes to {}: {} of its {}, against {} of its peers'.", rank,
                  place, format_percent(own.fraction(most->first)),
                  count_of(static_cast<std::int64_t>(own.total()), "sample"), format_percent(theirs));
  return extra;
}

std::optional<Finding> find_profiled_straggler(const EventTable& table, const Matching& matching,
                                               const Sites& sites) {
  const auto all = std::ranges::max_element(matching.series(), {}, [](const Series& series) {
    return std::pair(series.point_to_point ? 0 : series.width, series.count);
  });
  if (table.looks.ranks.empty() || all == matching.series().end() || all->point_to_point || all->width < 2)
    return std::nullopt;
  // The last stage of a pipeline is the last to come by design.
  const auto is_messages = [&](const Series& series) {
    return series.point_to_point && 2 * series.count > all->count;
  };
  if (std::ranges::any_of(matching.series(), is_messages)) return std::nullopt;
  const std::optional<LateRank> late = late_rank_in(table, matching, *all);
  const auto extra = late ? extra_time_of(late->rank, {late->rank}, table.looks, sites) : std::nullopt;
  if (!late || !extra || extra->share < kLeastStragglerExcess) return std::nullopt;
  Finding finding = make_finding(
      table, FindingKind::kStraggler, {late->rank},
      sentence(fmt::format(
          "{} came at least {} after all the others to a quarter or more of the collectives on {}",
          rank_text(table, late->rank), time_text(late->lateness),
          table.communicators[all->communicator].name)));
  finding.details.set("lost_seconds", extra->share * to_seconds(late->span));
  finding.details.set("lost_share", extra->share);
  return finding;
}

}  // namespace paceline::trace
