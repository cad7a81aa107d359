// The planner of a fleet decides only when every trial has ended, since any host may be needed in any group.

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/lists.h"
#include "engine/fleet/checks.h"
#include "engine/planners/planner.h"
#include "stats/random.h"

namespace paceline::engine {
namespace {

using Group = std::vector<std::size_t>;
/// For each host, how much it has run with the members of one group.
using Familiarity = std::unordered_map<std::size_t, int>;
constexpr int kTroubleWeight = 1000;

int tournament_rounds(const Fleet& fleet, std::size_t group_size, std::size_t hosts) {
  return fleet.all_pairs && group_size == 2 ? rounds_for_all_pairs(hosts) : 0;
}

/// A Grouper forms the disjoint groups of a check's next round.
class Grouper {
 public:
  Grouper(const Check& check, std::size_t hosts, std::uint64_t seed)
      : check_(check), random_(seed), trials_(hosts), doubts_(hosts) {
    for (const Trial* trial : check.trials) {
      for (const std::size_t host : trial->hosts) trials_[host].push_back(trial);
    }
    free_ = those(check.entrants, [&](std::size_t host) { return check.may_run(host); });
    for (const std::size_t host : free_) doubts_[host] = doubt_of(host);
  }

  /// One round of a round-robin tournament: the last seat stays, and the others turn.
  std::vector<Group> tournament_pairs(int round) {
    const auto turning = static_cast<std::size_t>(rounds_for_all_pairs(check_.entrants.size()));
    const auto turn = static_cast<std::size_t>(round);
    for (std::size_t step = 0; 2 * step < turning; ++step) {
      const std::size_t one = (turn + step) % turning;
      const std::size_t other = step == 0 ? turning : (turn + turning - step) % turning;
      if (other == check_.entrants.size()) continue;
      const Group pair = {check_.entrants[one], check_.entrants[other]};
      if (check_.may_run(pair[0]) && check_.may_run(pair[1])) groups_.push_back(pair);
    }
    return finished();
  }

  /// Suspect links are tried again, and each open host joins proven ones. Empty when nothing is open.
  std::vector<Group> next_groups() {
    retry_links();
    const auto open = static_cast<std::size_t>(
        std::ranges::count_if(free_, [&](std::size_t host) { return doubts_[host] > 0; }));
    if (open == 0 && groups_.empty()) return {};
    // Groups of proven hosts run beside the rest, so that a bad spell of the whole cluster blames nobody.
    constexpr std::size_t kFewestControls = 8;
    const std::size_t controls = std::max(kFewestControls, open + groups_.size());
    const std::size_t count = std::min(free_.size() / check_.group_size, open + controls);
    choose_players(count);
    if (last_round_was_swamped()) {
      gather_the_best();
    } else {
      seat_players(count);
    }
    return finished();
  }

 private:
  /// 0 for a host that is cleared, 1 for one that needs more trials, and more the more it is suspected.
  double doubt_of(std::size_t host) const {
    double doubt = check_.standing_of(host) == stats::Standing::kCleared ? 0 : 1;
    if (check_.silent_streaks[host] > 0) doubt = 2 + check_.silent_streaks[host];
    for (const Symptom& symptom : check_.symptoms) {
      const stats::GroupRecord& record = symptom.standings.members[host];
      if (record.standing == stats::Standing::kSuspect)
        doubt = std::max(doubt, 2 + std::max(0.0, record.log_evidence));
    }
    return doubt;
  }

  void retry_links() {
    std::set<std::size_t> available(free_.begin(), free_.end());
    for (const Symptom& symptom : check_.symptoms) {
      for (const auto& [pair, record] : symptom.standings.pairs) {
        if (record.standing != stats::Standing::kSuspect || !available.contains(pair.first) ||
            !available.contains(pair.second))
          continue;
        // With no room for another pair beside it, the link takes turns with the trials that it is judged by.
        if (free_.size() < 4 && check_.rounds % 2 == 1) {
          doubts_[pair.first] = 1;
          continue;
        }
        groups_.push_back({pair.first, pair.second});
        available.erase(pair.first);
        available.erase(pair.second);
      }
    }
    free_.assign(available.begin(), available.end());
  }

  /// Leaves in `free_` those who play, the most doubted first. Of equals, those with fewer trials play.
  void choose_players(std::size_t groups) {
    random_.shuffle(free_);
    std::ranges::stable_sort(free_, {}, [&](std::size_t host) { return trials_[host].size(); });
    const auto by_doubt = [&] {
      std::ranges::stable_sort(free_, std::greater{}, [&](std::size_t host) { return doubts_[host]; });
    };
    // With room for one group only, a suspect must sit out in its turn, or nothing could be compared with it.
    if (groups > 1) by_doubt();
    free_.resize(groups * check_.group_size);
    by_doubt();
  }

  /// Whether most groups went badly, as when each held one of several culprits.
  bool last_round_was_swamped() const {
    int balance = 0;
    for (const Trial* trial : check_.trials) {
      if (trial->round == check_.trials.back()->round) balance += check_.bad_trials.contains(trial) ? 1 : -1;
    }
    return check_.group_size > 1 && balance > 0;
  }

  /// Puts the hosts with the best records together. Spreading the suspects would spoil every group again, and
  /// only a good group can prove its hosts.
  void gather_the_best() {
    std::vector<double> bad_shares(trials_.size());
    for (const std::size_t host : free_) {
      const auto bad = std::ranges::count_if(
          trials_[host], [&](const Trial* trial) { return check_.bad_trials.contains(trial); });
      bad_shares[host] = stats::Count{static_cast<int>(bad), static_cast<int>(trials_[host].size())}.rate();
    }
    random_.shuffle(free_);
    std::ranges::stable_sort(free_, {}, [&](std::size_t host) { return bad_shares[host]; });
    const auto size = static_cast<std::ptrdiff_t>(check_.group_size);
    for (auto first = free_.begin(); first != free_.end(); first += size)
      groups_.emplace_back(first, first + size);
  }

  /// Notes who has run with a new member of a group. Sharing a trial that went badly counts far more, since
  /// only trials apart can tell whose fault that was.
  void meet(std::size_t member, Familiarity& familiarity) const {
    for (const Trial* trial : trials_[member]) {
      for (const std::size_t host : trial->hosts)
        familiarity[host] +=
            trial->outcome->status == TrialStatus::kPassed && !check_.bad_trials.contains(trial)
                ? 1
                : kTroubleWeight;
    }
  }

  /// The most doubted hosts each lead a group. The groups then take turns, in that order, to choose a
  /// stranger from among the least doubted hosts that are left.
  void seat_players(std::size_t count) {
    const auto choices = static_cast<std::ptrdiff_t>(8 * check_.group_size);
    std::vector<Group> groups(count);
    std::vector<Familiarity> familiarities(count);
    for (std::size_t at = 0; at < count; ++at) groups[at] = {free_[at]};
    free_.erase(free_.begin(), free_.begin() + static_cast<std::ptrdiff_t>(count));
    for (std::size_t at = 0; !free_.empty(); at = (at + 1) % count) {
      Familiarity& familiarity = familiarities[at];
      meet(groups[at].back(), familiarity);
      const auto cost = [&](std::size_t host) {
        const auto known = familiarity.find(host);
        return (known != familiarity.end() ? known->second : 0) +
               (doubts_[host] > 1 ? kTroubleWeight / 2 : 0);
      };
      const auto chosen = std::ranges::min_element(
          free_.rbegin(), free_.rbegin() + std::min(choices, std::ssize(free_)), {}, cost);
      groups[at].push_back(*chosen);
      free_.erase(std::next(chosen).base());
    }
    extend(groups_, groups);
  }

  std::vector<Group> finished() {
    for (Group& group : groups_) std::ranges::sort(group);
    random_.shuffle(groups_);
    return std::move(groups_);
  }

  const Check& check_;
  stats::Random random_;
  /// These two are indexed by host.
  std::vector<std::vector<const Trial*>> trials_;
  std::vector<double> doubts_;
  std::vector<std::size_t> free_;
  std::vector<Group> groups_;
};

/// A job that never passes is broken, unless each of its groups held a bad host. Few groups need more rounds
/// to make that unlikely.
bool is_hopeless(const Check& check) {
  const std::size_t enough_trials = check.group_size == 1 ? 8 : 24;
  return check.rounds >= 3 && check.trials.size() >= enough_trials && check.never_passes();
}

std::vector<Group> groups_for(const Check& check, const Fleet& fleet, std::uint64_t seed) {
  if (check.entrants.size() < check.group_size) return {};
  if (is_hopeless(check)) return {};
  if (!check.has_peers() && check.rounds >= check.fewest_trials) return {};
  const int tournament = tournament_rounds(fleet, check.group_size, check.entrants.size());
  if (check.rounds >= tournament + fleet.max_rounds) return {};
  if (check.rounds < tournament) {
    std::vector<Group> pairs = Grouper(check, fleet.hosts.size(), seed).tournament_pairs(check.rounds);
    if (!pairs.empty()) return pairs;
  }
  return Grouper(check, fleet.hosts.size(), seed).next_groups();
}

}  // namespace

Round next_round(const RunState& state, const Fleet& design) {
  if (!state.all_ended()) return {};
  const std::uint64_t seed = stats::mix(state.experiment().seed.value_or(0), state.rounds());
  for (const Check& check : sum_up_checks(state, design)) {
    std::vector<Group> groups = groups_for(check, design, seed);
    if (!groups.empty())
      return {.cases = std::vector<std::size_t>(groups.size(), check.case_index), .hosts = std::move(groups)};
  }
  return {};
}

std::size_t most_fleet_trials(const Experiment& experiment, const Fleet& fleet) {
  std::size_t total = 0;
  for (const Case& each : experiment.cases) {
    const auto size = static_cast<std::size_t>(each.job.nodes);
    const int rounds = fleet.max_rounds + tournament_rounds(fleet, size, fleet.hosts.size());
    total += fleet.hosts.size() / size * static_cast<std::size_t>(rounds);
  }
  return total;
}

}  // namespace paceline::engine
